#include "cli/sandbox/unpack.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/landing.h"
#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/base/units.h"

#define PIECE_BYTES (128 * KIB)

bool unpack_pour(struct byte_source source, int fd, struct error *err)
{
    char piece[PIECE_BYTES];
    for (size_t got = sizeof piece; got == sizeof piece;) {
        if (!source.read(source.context, piece, sizeof piece, &got, err) ||
            (fd >= 0 && !fd_write_all(fd, piece, got, err))) {
            return false;
        }
    }
    return true;
}

/* Linux's own limit also bounds how deep the folders go. */
static char *clean_name(const char *name, struct error *err)
{
    if (!name || strlen(name) >= PATH_MAX) {
        error_record(err, ERROR_INVALID, "the archive has a member whose name is too long");
        return NULL;
    }
    return tar_clean_name(name, err);
}

static bool make_file(int root_fd, const char *path, struct archive_entry *member,
                      struct byte_source contents, struct error *err)
{
    CLEANUP(landing_drop)
    struct landing *landing = landing_start(root_fd, path, archive_entry_perm(member), err);
    if (!landing || !unpack_pour(contents, landing->fd, err)) {
        return false;
    }
    futimens(landing->fd,
             (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {.tv_sec = archive_entry_mtime(member)}});
    return landing_finish(landing, err);
}

/* It stays open to its owner, who has yet to fill it. */
static bool make_folder(int parent_fd, const char *name, mode_t mode, struct error *err)
{
    struct stat status;
    return mkdirat(parent_fd, name, (mode & ACCESSPERMS) | S_IRWXU) == 0 ||
           (errno == EEXIST && fstatat(parent_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISDIR(status.st_mode)) ||
           error_from_errno(err, "make the folder");
}

static bool make_hard_link(int root_fd, const char *target, int parent_fd, const char *name,
                           struct error *err)
{
    g_autofree char *path = clean_name(target, err);
    AUTO_CLOSE int from_fd = path ? landing_open_parent(root_fd, path, err) : -1;
    if (from_fd < 0) {
        return false;
    }
    g_autofree char *from = g_path_get_basename(path);
    return linkat(from_fd, from, parent_fd, name, 0) == 0 || error_from_errno(err, "link");
}

static bool make_link(int root_fd, int parent_fd, const char *name, struct archive_entry *member,
                      struct error *err)
{
    struct partial_name partial = landing_partial_name();
    const char *hard = archive_entry_hardlink(member);
    bool is_made =
        hard ? make_hard_link(root_fd, hard, parent_fd, partial.text, err)
             : symlinkat(archive_entry_symlink(member) ?: "", parent_fd, partial.text) == 0 ||
                   error_from_errno(err, "link");
    is_made = is_made && (renameat(parent_fd, partial.text, parent_fd, name) == 0 ||
                          error_from_errno(err, "save the link"));
    /* A rename between two names of one file leaves both. */
    unlinkat(parent_fd, partial.text, 0);
    return is_made;
}

static bool make_member(int root_fd, const char *path, struct archive_entry *member,
                        struct tar_reader *reader, struct error *err)
{
    mode_t type = archive_entry_hardlink(member) ? AE_IFLNK : archive_entry_filetype(member);
    if (type == AE_IFREG) {
        return make_file(root_fd, path, member, tar_reader_contents(reader), err);
    }
    if (type != AE_IFDIR && type != AE_IFLNK) {
        cli_note("left out %s, which is not a file, a folder or a link", path);
        return true;
    }
    g_autofree char *name = g_path_get_basename(path);
    AUTO_CLOSE int parent_fd = landing_open_parent(root_fd, path, err);
    return parent_fd >= 0 &&
           (type == AE_IFDIR ? make_folder(parent_fd, name, archive_entry_perm(member), err)
                             : make_link(root_fd, parent_fd, name, member, err));
}

bool unpack_into(int root_fd, struct byte_source source, struct error *err)
{
    CLEANUP(tar_reader_drop) struct tar_reader *reader = tar_reader_new(source);
    struct archive_entry *member;
    while (tar_reader_next(reader, &member, err)) {
        if (!member) {
            /* Only the source's own end says that nothing is missing. */
            return unpack_pour(source, -1, err);
        }
        g_autofree char *path = clean_name(archive_entry_pathname(member), err);
        if (!path) {
            return false;
        }
        if (*path && !make_member(root_fd, path, member, reader, err)) {
            return error_wrap(err, "%.200s", path);
        }
    }
    return false;
}
