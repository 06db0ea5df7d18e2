#include "worker/run/untar.h"

#include "lib/base/cleanup.h"
#include "lib/tar/stream.h"

#define MAX_MEMBERS 1000000

/* To be freed. */
static char *path_below(const char *folder, const char *name, struct error *err)
{
    g_autofree char *below = tar_clean_name(name, err);
    return below ? g_build_filename(folder, below, NULL) : NULL;
}

/* tar gives a file that it was asked for twice as a link to itself. */
static bool send_hard_link(const char *path, const char *folder, const char *first, int fd,
                           struct error *err)
{
    g_autofree char *twin = path_below(folder, first, err);
    return twin && (g_str_equal(twin, path) ||
                    entry_write(fd, &(struct entry){ENTRY_HARD_LINK, .path = path, twin}, err));
}

static bool send_member(struct tar_reader *reader, struct archive_entry *member, const char *folder,
                        int fd, struct error *err)
{
    const char *name = archive_entry_pathname(member) ?: "";
    g_autofree char *path = path_below(folder, name, err);
    if (!path) {
        return false;
    }
    struct entry entry = {.mode = archive_entry_perm(member) & 0777, .path = path};
    mode_t type = archive_entry_filetype(member);
    if (archive_entry_hardlink(member)) {
        return send_hard_link(path, folder, archive_entry_hardlink(member), fd, err);
    }
    if (type == AE_IFREG) {
        entry.kind = ENTRY_FILE;
        entry.size = archive_entry_size(member);
    } else if (type == AE_IFDIR) {
        entry.kind = ENTRY_DIRECTORY;
    } else if (type == AE_IFLNK) {
        entry.kind = ENTRY_SYMLINK;
        entry.detail = archive_entry_symlink(member);
    } else {
        return error_set(err, ERROR_INVALID,
                         "the archive's member \"%s\" is no file, folder or symbolic link", name);
    }
    struct byte_source contents = tar_reader_contents(reader);
    return type == AE_IFREG ? feed_send(&(struct feed){contents.read, contents.context, entry.size},
                                        entry, fd, err)
                            : entry_write(fd, &entry, err);
}

bool untar(const struct feed *feed, const char *folder, int64_t disk_bytes, int fd,
           struct error *err)
{
    CLEANUP(tar_reader_drop)
    struct tar_reader *reader = tar_reader_new((struct byte_source){feed->read, feed->context});
    for (int count = 0; count <= MAX_MEMBERS; count++) {
        struct archive_entry *member;
        if (!tar_reader_next(reader, &member, err)) {
            return false;
        }
        if (!member) {
            return true;
        }
        /* The disk itself never fills if each member replaces the one before. */
        if (!feed_take_room(&disk_bytes, archive_entry_size(member), err) ||
            !send_member(reader, member, folder, fd, err)) {
            return false;
        }
    }
    return error_set(err, ERROR_TOO_LARGE, "the archive has more than %d members", MAX_MEMBERS);
}
