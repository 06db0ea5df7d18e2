#include "worker/run/untar.h"

#include <archive.h>
#include <archive_entry.h>

#include "lib/base/fd.h"
#include "lib/base/units.h"
#include "lib/wire/entry.h"

#define CHUNK_BYTES (128 * KIB)
#define MAX_MEMBERS 1000000

struct unpacking {
    struct archive *archive;
    const struct feed *feed;
    bool feed_failed;
    struct error feed_error;
    char packed[CHUNK_BYTES], plain[CHUNK_BYTES];
};

static la_ssize_t read_packed(struct archive *archive, void *context, const void **data)
{
    (void)archive;
    struct unpacking *unpacking = context;
    size_t got = 0;
    *data = unpacking->packed;
    const struct feed *feed = unpacking->feed;
    unpacking->feed_failed =
        unpacking->feed_failed ||
        !feed->read(feed->context, unpacking->packed, CHUNK_BYTES, &got, &unpacking->feed_error);
    return unpacking->feed_failed ? ARCHIVE_FATAL : (la_ssize_t)got;
}

static bool fail(const struct unpacking *unpacking, struct error *err)
{
    if (unpacking->feed_failed) {
        *err = unpacking->feed_error;
        return false;
    }
    return error_set(err, ERROR_INVALID, "not a readable tar archive: %s",
                     archive_error_string(unpacking->archive) ?: "it is cut short");
}

/* "./a//b/" is "a/b". NULL for a name that leads out of the folder. */
static char *path_below(const char *folder, const char *name)
{
    g_auto(GStrv) steps = g_strsplit(name, "/", -1);
    if (g_strv_contains((const char *const *)steps, "..")) {
        return NULL;
    }
    GString *path = g_string_new(folder);
    for (char **step = steps; *step; step++) {
        if (**step && !g_str_equal(*step, ".")) {
            g_string_append_printf(path, "/%s", *step);
        }
    }
    return g_string_free(path, false);
}

static bool send_contents(struct unpacking *unpacking, int64_t size, int fd, struct error *err)
{
    while (size > 0) {
        la_ssize_t got =
            archive_read_data(unpacking->archive, unpacking->plain, (size_t)MIN(size, CHUNK_BYTES));
        if (got <= 0) {
            return fail(unpacking, err);
        }
        if (!fd_write_all(fd, unpacking->plain, (size_t)got, err)) {
            return false;
        }
        size -= got;
    }
    return true;
}

static bool send_member(struct unpacking *unpacking, struct archive_entry *member,
                        const char *folder, int fd, struct error *err)
{
    const char *name = archive_entry_pathname(member) ?: "";
    g_autofree char *path = path_below(folder, name);
    if (!path) {
        return error_set(err, ERROR_INVALID, "the archive's member \"%s\" leads out of it", name);
    }
    struct entry entry = {.mode = archive_entry_perm(member) & 0777, .path = path};
    mode_t type = archive_entry_filetype(member);
    if (archive_entry_hardlink(member)) {
        return error_set(err, ERROR_INVALID,
                         "the archive's member \"%s\" is a hard link; pack with --hard-dereference",
                         name);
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
    return entry_write(fd, &entry, err) && send_contents(unpacking, entry.size, fd, err);
}

static bool send_members(struct unpacking *unpacking, const char *folder, int fd, struct error *err)
{
    if (archive_read_open(unpacking->archive, unpacking, NULL, read_packed, NULL) != ARCHIVE_OK) {
        return fail(unpacking, err);
    }
    for (int count = 0; count <= MAX_MEMBERS; count++) {
        struct archive_entry *member = NULL;
        int status = archive_read_next_header(unpacking->archive, &member);
        if (status == ARCHIVE_EOF && !unpacking->feed_failed) {
            return true;
        }
        /* A name that is not ASCII gives a warning, and comes through as it is. */
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN) {
            return fail(unpacking, err);
        }
        if (!send_member(unpacking, member, folder, fd, err)) {
            return false;
        }
    }
    return error_set(err, ERROR_TOO_LARGE, "the archive has more than %d members", MAX_MEMBERS);
}

bool untar(const struct feed *feed, const char *folder, int fd, struct error *err)
{
    g_autofree struct unpacking *unpacking = g_new0(struct unpacking, 1);
    unpacking->feed = feed;
    unpacking->archive = archive_read_new();
    archive_read_support_format_tar(unpacking->archive);
    archive_read_support_filter_gzip(unpacking->archive);
    archive_read_support_filter_zstd(unpacking->archive);
    bool sent = send_members(unpacking, folder, fd, err);
    archive_read_free(unpacking->archive);
    return sent;
}
