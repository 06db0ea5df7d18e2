/* Tar archives: as layers, and as a job's inputs. */
#include <string.h>

#include "lib/tar/layer.h"
#include "tests/fuzz/fuzz.h"
#include "worker/run/untar.h"

#define MOST_BYTES (1 * MIB)

static bool read_cursor(void *context, void *buffer, size_t size, size_t *got, struct error *err)
{
    (void)err;
    struct cursor taken = fuzz_take(context, size);
    memcpy(buffer, taken.next, taken.left);
    *got = taken.left;
    return true;
}

static bool append(void *context, const void *data, size_t size, struct error *err)
{
    (void)err;
    buffer_put(context, data, size);
    return true;
}

/*
 * libarchive verifies a header's checksum, which no mutation would keep right. So a block whose
 * checksum is spelled "????????" gets the right one.
 */
static GBytes *with_checksums(struct cursor in)
{
    enum {
        BLOCK_BYTES = 512,
        SUM_AT = 148,
        SUM_BYTES = 8
    };
    uint8_t *bytes = g_malloc(in.left + 1);
    memcpy(bytes, in.next, in.left);
    for (uint8_t *block = bytes; block + BLOCK_BYTES <= bytes + in.left; block += BLOCK_BYTES) {
        if (memcmp(block + SUM_AT, "????????", SUM_BYTES) == 0) {
            memset(block + SUM_AT, ' ', SUM_BYTES);
            unsigned sum = 0;
            for (size_t i = 0; i < BLOCK_BYTES; i++) {
                sum += block[i];
            }
            g_snprintf((char *)block + SUM_AT, SUM_BYTES - 1, "%06o", sum);
        }
    }
    return g_bytes_new_take(bytes, in.left);
}

static struct cursor cursor_of(GBytes *bytes)
{
    return (struct cursor){.next = g_bytes_get_data(bytes, NULL), .left = g_bytes_get_size(bytes)};
}

static void check_name(const char *name)
{
    g_autofree char *framed = g_strconcat("/", name, "/", NULL);
    REQUIRE(*name != '/' && !strstr(framed, "/../"));
}

/* What is to be unpacked stays below its folder, and has no device but a whiteout. */
static void check_members(struct cursor in, enum layer_change change)
{
    CLEANUP(tar_reader_drop)
    struct tar_reader *reader = tar_reader_new((struct byte_source){read_cursor, &in});
    for (;;) {
        struct archive_entry *member;
        REQUIRE(tar_reader_next(reader, &member, &(struct error){0}));
        if (!member) {
            return;
        }
        check_name(archive_entry_pathname(member));
        check_name(archive_entry_hardlink(member) ?: "");
        mode_t type = archive_entry_filetype(member);
        REQUIRE(type != AE_IFBLK && type != AE_IFSOCK);
        REQUIRE(type != AE_IFCHR ||
                (change == LAYER_TO_OVERLAY && archive_entry_rdev(member) == 0));
    }
}

/* The input's size chooses the change. */
void fuzz_layer(struct cursor in)
{
    enum layer_change change = (LAYER_TO_OVERLAY + in.left) % (LAYER_TO_FOLDER + 1);
    g_autoptr(GBytes) archive = with_checksums(in);
    struct cursor source = cursor_of(archive);
    CLEANUP(buffer_clear) struct buffer out = {0};
    int64_t bytes;
    struct error err;
    if (layer_rewrite((struct byte_source){read_cursor, &source}, (struct byte_sink){append, &out},
                      change, MOST_BYTES, &bytes, &err)) {
        REQUIRE(bytes <= MOST_BYTES);
        check_members((struct cursor){buffer_bytes(&out), buffer_size(&out), false}, change);
    } else {
        fuzz_check_error(&err);
    }
}

/* What comes out is an entry stream, and all of it is below the input's folder. */
void fuzz_untar(struct cursor in)
{
    g_autoptr(GBytes) archive = with_checksums(in);
    struct cursor source = cursor_of(archive);
    AUTO_CLOSE int fd = fuzz_file("", 0);
    struct error err;
    if (!untar(&(struct feed){read_cursor, &source, -1}, "in", MOST_BYTES, fd, &err)) {
        fuzz_check_error(&err);
        return;
    }
    REQUIRE(entry_write_end(fd, &err) && lseek(fd, 0, SEEK_SET) == 0);
    struct entry entry;
    struct entry_text text;
    do {
        REQUIRE(entry_read(fd, &entry, &text, &err));
        REQUIRE(entry.kind == ENTRY_END || g_str_equal(entry.path, "in") ||
                g_str_has_prefix(entry.path, "in/"));
        REQUIRE(entry.size <= MOST_BYTES && lseek(fd, entry.size, SEEK_CUR) >= 0);
    } while (entry.kind != ENTRY_END);
}
