#include "cli/folder_tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

#include "cli/commands.h"
#include "lib/base/units.h"

#define PIECE_BYTES (64 * KIB)

/* libarchive pushes and HTTP pulls, so each step's bytes wait in `made` until they are taken. */
struct folder_tar {
    char *root;
    size_t root_length; /* as libarchive spells it, in the first entry */
    struct archive *disk, *writer;
    GString *made;
    size_t taken;
    char *file; /* the entry being read */
    int64_t file_left;
    bool ended;
};

static la_ssize_t keep(struct archive *writer, void *made, const void *data, size_t size)
{
    (void)writer;
    g_string_append_len(made, data, (gssize)size);
    return (la_ssize_t)size;
}

static bool fail(struct archive *archive, const char *path, struct error *err)
{
    int errnum = archive_errno(archive);
    return error_set(err, ERROR_SYSTEM, "read %s: %s%s%s", path, archive_error_string(archive),
                     errnum > 0 ? ": " : "", errnum > 0 ? g_strerror(errnum) : "");
}

struct folder_tar *folder_tar_new(const char *path, struct error *err)
{
    struct folder_tar *tar = g_new0(struct folder_tar, 1);
    tar->root = g_strdup(path);
    tar->made = g_string_new("");
    /* GNU's format takes names as bytes, whatever the locale, and files of any size. */
    tar->writer = archive_write_new();
    archive_write_set_format_gnutar(tar->writer);
    archive_write_set_bytes_per_block(tar->writer, 0);
    archive_write_open(tar->writer, tar->made, NULL, keep, NULL);
    tar->disk = archive_read_disk_new();
    archive_read_disk_set_symlink_hybrid(tar->disk);
    archive_read_disk_set_behavior(tar->disk, ARCHIVE_READDISK_NO_XATTR | ARCHIVE_READDISK_NO_ACL |
                                                  ARCHIVE_READDISK_NO_FFLAGS |
                                                  ARCHIVE_READDISK_NO_SPARSE);
    if (archive_read_disk_open(tar->disk, path) != ARCHIVE_OK) {
        fail(tar->disk, path, err);
        folder_tar_drop(&tar);
    }
    return tar;
}

void folder_tar_drop(struct folder_tar **slot)
{
    struct folder_tar *tar = g_steal_pointer(slot);
    if (tar) {
        /* Or else freeing would pad a half-read file to its full size, in memory. */
        archive_write_fail(tar->writer);
        archive_write_free(tar->writer);
        archive_read_free(tar->disk);
        g_string_free(tar->made, true);
        g_free(tar->file);
        g_free(tar->root);
        g_free(tar);
    }
}

static bool add_header(struct folder_tar *tar, struct archive_entry *entry, struct error *err)
{
    const char *name = tar->file + tar->root_length;
    name += strspn(name, "/");
    mode_t type = archive_entry_filetype(entry);
    if (*name == '\0') {
        return true;
    }
    if (type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK) {
        cli_note("left out %s, which is not a file, a folder or a link", tar->file);
        return true;
    }
    archive_entry_copy_pathname(entry, name);
    archive_entry_set_uid(entry, 0);
    archive_entry_set_gid(entry, 0);
    tar->file_left = type == AE_IFREG ? archive_entry_size(entry) : 0;
    return archive_write_header(tar->writer, entry) >= ARCHIVE_WARN ||
           fail(tar->writer, tar->file, err);
}

static bool add_next_entry(struct folder_tar *tar, struct error *err)
{
    struct archive_entry *entry;
    int status = archive_read_next_header(tar->disk, &entry);
    if (status == ARCHIVE_EOF) {
        tar->ended = true;
        return archive_write_close(tar->writer) == ARCHIVE_OK || fail(tar->writer, tar->root, err);
    }
    if (status < ARCHIVE_WARN) {
        return fail(tar->disk, tar->root, err);
    }
    archive_read_disk_descend(tar->disk);
    g_free(tar->file);
    tar->file = g_strdup(archive_entry_pathname(entry));
    tar->root_length = tar->root_length ?: strlen(tar->file);
    return add_header(tar, entry, err);
}

static bool add_piece_of_file(struct folder_tar *tar, struct error *err)
{
    char piece[PIECE_BYTES];
    la_ssize_t got = archive_read_data(tar->disk, piece, (size_t)MIN(tar->file_left, PIECE_BYTES));
    if (got < 0) {
        return fail(tar->disk, tar->file, err);
    }
    if (got == 0) {
        return error_set(err, ERROR_SYSTEM, "%s shrank while it was being read", tar->file);
    }
    tar->file_left -= got;
    return archive_write_data(tar->writer, piece, (size_t)got) == got ||
           fail(tar->writer, tar->file, err);
}

bool folder_tar_read(void *context, void *buffer, size_t size, size_t *got, struct error *err)
{
    struct folder_tar *tar = context;
    if (tar->taken == tar->made->len) {
        g_string_truncate(tar->made, 0);
        tar->taken = 0;
    }
    while (tar->made->len < PIECE_BYTES && !tar->ended) {
        if (!(tar->file_left > 0 ? add_piece_of_file(tar, err) : add_next_entry(tar, err))) {
            return false;
        }
    }
    *got = MIN(size, tar->made->len - tar->taken);
    memcpy(buffer, tar->made->str + tar->taken, *got);
    tar->taken += *got;
    return true;
}
