#include "lib/tar/header.h"

#include <archive.h>
#include <inttypes.h>
#include <string.h>
#include <tar.h>

#define EXTENSION_TYPE 'x'

struct block {
    char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8], type, link[100];
    char magic[6], version[2], unused[247];
};

_Static_assert(sizeof(struct block) == TAR_BLOCK_BYTES, "a header is one block");

/* In octal if it fits, and else in GNU tar's binary form. */
static void set_number(char *field, size_t size, int64_t value)
{
    if (value >> 3 * (size - 1) == 0) {
        g_snprintf(field, size, "%0*" PRIo64, (int)size - 1, (uint64_t)value);
        return;
    }
    for (size_t i = size; i-- > 1; value >>= 8) {
        field[i] = (char)value;
    }
    field[0] = (char)0x80;
}

static void add_block(GString *out, struct block block, int64_t size)
{
    set_number(block.size, sizeof block.size, size);
    memcpy(block.magic, TMAGIC, TMAGLEN);
    memcpy(block.version, TVERSION, TVERSLEN);
    memset(block.checksum, ' ', sizeof block.checksum);
    int64_t sum = 0;
    for (size_t i = 0; i < sizeof block; i++) {
        sum += ((const unsigned char *)&block)[i];
    }
    set_number(block.checksum, sizeof block.checksum - 1, sum);
    g_string_append_len(out, (const char *)&block, sizeof block);
}

static void pad(GString *text)
{
    while (text->len % TAR_BLOCK_BYTES != 0) {
        g_string_append_c(text, '\0');
    }
}

/* "LENGTH KEY=VALUE\n", where the length counts its own digits. */
static void add_record(GString *records, const char *key, const void *value, size_t size)
{
    size_t length = strlen(key) + size + strlen("1 =\n");
    for (size_t power = 10; length >= power; power *= 10) {
        length++;
    }
    g_string_append_printf(records, "%zu %s=", length, key);
    g_string_append_c(g_string_append_len(records, value, (gssize)size), '\n');
}

G_GNUC_PRINTF(3, 4)
static void add_text(GString *records, const char *key, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *value = g_strdup_vprintf(format, args);
    va_end(args);
    add_record(records, key, value, strlen(value));
}

static void set_name(char field[100], const char *name, const char *key, GString *records)
{
    if (g_strlcpy(field, name, 100) >= 100) {
        add_text(records, key, "%s", name);
    }
}

static void add_attributes(struct archive_entry *member, GString *records)
{
    const char *name;
    const void *value;
    size_t size;
    archive_entry_xattr_reset(member);
    while (archive_entry_xattr_next(member, &name, &value, &size) == ARCHIVE_OK) {
        g_autoptr(GString) key = g_string_append(g_string_new("SCHILY.xattr."), name);
        g_string_replace(key, "=", "%3D", 0);
        add_record(records, key->str, value, size);
    }
}

/* GNU tar's format 1.0, in which a last piece of no length gives the file its size. */
static int64_t add_holes(struct archive_entry *member, GString *records, GString *map)
{
    int64_t size = archive_entry_size(member);
    if (archive_entry_sparse_reset(member) == 0) {
        return size;
    }
    add_text(records, "GNU.sparse.major", "1");
    add_text(records, "GNU.sparse.minor", "0");
    add_text(records, "GNU.sparse.name", "%s", archive_entry_pathname(member));
    add_text(records, "GNU.sparse.realsize", "%" PRId64, size);
    int64_t data_bytes = 0;
    int pieces = 1;
    for (la_int64_t offset, length;
         archive_entry_sparse_next(member, &offset, &length) == ARCHIVE_OK;) {
        if (length > 0) {
            g_string_append_printf(map, "%" PRId64 "\n%" PRId64 "\n", offset, length);
            data_bytes += length;
            pieces++;
        }
    }
    g_autofree char *first_line = g_strdup_printf("%d\n", pieces);
    g_string_append_printf(g_string_prepend(map, first_line), "%" PRId64 "\n0\n", size);
    pad(map);
    return data_bytes;
}

static char type_of(struct archive_entry *member)
{
    static const char types[] = {[AE_IFREG >> 12] = REGTYPE, [AE_IFDIR >> 12] = DIRTYPE,
                                 [AE_IFLNK >> 12] = SYMTYPE, [AE_IFIFO >> 12] = FIFOTYPE,
                                 [AE_IFCHR >> 12] = CHRTYPE, [AE_IFMT >> 12] = REGTYPE};
    return archive_entry_hardlink(member) ? LNKTYPE : types[archive_entry_filetype(member) >> 12];
}

int64_t tar_header_write(struct archive_entry *member, GString *out)
{
    g_autoptr(GString) records = g_string_new("");
    g_autoptr(GString) map = g_string_new("");
    const char *path = archive_entry_pathname(member);
    const char *target = archive_entry_hardlink(member) ?: archive_entry_symlink(member) ?: "";
    int64_t seconds = archive_entry_mtime(member);
    struct block block = {.type = type_of(member)};
    int64_t data_bytes = block.type == REGTYPE ? add_holes(member, records, map) : 0;
    set_name(block.name, map->len > 0 ? "GNUSparseFile.0/file" : path, "path", records);
    set_name(block.link, target, "linkpath", records);
    set_number(block.mode, sizeof block.mode, archive_entry_perm(member));
    set_number(block.uid, sizeof block.uid, archive_entry_uid(member));
    set_number(block.gid, sizeof block.gid, archive_entry_gid(member));
    set_number(block.mtime, sizeof block.mtime, MAX(seconds, 0));
    if (seconds < 0 || archive_entry_mtime_nsec(member) != 0) {
        add_text(records, "mtime", "%" PRId64 ".%09ld", seconds, archive_entry_mtime_nsec(member));
    }
    add_attributes(member, records);
    if (records->len > 0) {
        if (!g_utf8_validate(path, -1, NULL) || !g_utf8_validate(target, -1, NULL)) {
            add_text(records, "hdrcharset", "BINARY");
        }
        add_block(out, (struct block){"PaxHeader", "0000644", .type = EXTENSION_TYPE},
                  (int64_t)records->len);
        pad(g_string_append_len(out, records->str, (gssize)records->len));
    }
    add_block(out, block, (int64_t)map->len + data_bytes);
    g_string_append_len(out, map->str, (gssize)map->len);
    return data_bytes;
}
