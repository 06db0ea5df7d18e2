#include "lib/tar/layer.h"

#include <string.h>
#include <sys/stat.h>
#include <zstd.h>

#include "lib/base/cleanup.h"
#include "lib/tar/header.h"
#include "tests/unit/expect.h"

struct stream {
    const GString *bytes;
    size_t offset;
};

static bool read_stream(void *context, void *buffer, size_t size, size_t *got,
                        G_GNUC_UNUSED struct error *err)
{
    struct stream *stream = context;
    *got = MIN(size, stream->bytes->len - stream->offset);
    memcpy(buffer, stream->bytes->str + stream->offset, *got);
    stream->offset += *got;
    return true;
}

static bool append(void *bytes, const void *data, size_t size, G_GNUC_UNUSED struct error *err)
{
    g_string_append_len(bytes, data, (gssize)size);
    return true;
}

static GString *rewrite(const GString *from, enum layer_change change, int64_t most_bytes,
                        struct error *err)
{
    GString *to = g_string_new("");
    if (!layer_rewrite((struct byte_source){read_stream, &(struct stream){from, 0}},
                       (struct byte_sink){append, to}, change, most_bytes, &(int64_t){0}, err)) {
        g_string_free(g_steal_pointer(&to), true);
    }
    return to;
}

/* An upper layer of files, links, whiteouts, and folders of which some are opaque. */
static GString *random_upper(GRand *random)
{
    static const mode_t types[] = {S_IFREG, S_IFDIR, S_IFLNK, S_IFCHR, S_IFIFO};
    struct error err;
    GString *bytes = g_string_new("");
    g_autoptr(GString) noise = g_string_new("");
    g_autoptr(GString) folder = g_string_new("");
    CLEANUP(tar_writer_drop)
    struct tar_writer *writer = tar_writer_new((struct byte_sink){append, bytes}, false);
    for (int count = g_rand_int_range(random, 1, 30); count > 0; count--) {
        mode_t type = types[g_rand_int_range(random, 0, G_N_ELEMENTS(types))];
        g_autofree char *path =
            g_strdup_printf("%s%s\xE9 %0*d", folder->str, count % 5 ? "" : ".wh.",
                            g_rand_int_range(random, 1, 90), count);
        g_string_printf(noise, "%*d", g_rand_int_range(random, 0, 9000), count);
        CLEANUP(tar_member_drop) struct archive_entry *member = archive_entry_new();
        archive_entry_copy_pathname(member, path);
        archive_entry_set_mode(member, type | (type == S_IFCHR ? 0 : g_rand_int(random) & 07777));
        archive_entry_set_uid(member, type == S_IFCHR ? 0 : g_rand_int_range(random, 0, 65536));
        archive_entry_set_mtime(member, 0,
                                type == S_IFCHR ? 0 : g_rand_int_range(random, 0, 1000000000));
        archive_entry_set_size(member, type == S_IFREG ? (int64_t)noise->len : 0);
        archive_entry_copy_symlink(member, type == S_IFLNK ? path : NULL);
        if (type == S_IFDIR) {
            g_string_printf(folder, "%s/", path);
            archive_entry_xattr_add_entry(
                member, g_rand_boolean(random) ? "user.overlay.opaque" : "user.a", "y", 1);
        }
        assert_ok(tar_writer_add(
            writer, member, (struct byte_source){read_stream, &(struct stream){noise, 0}}, &err));
    }
    assert_ok(tar_writer_finish(writer, &err));
    return bytes;
}

/* What unpacking it would leave, by path: a folder that comes again gains attributes. */
static GHashTable *effect_of(const GString *archive)
{
    struct error err;
    GHashTable *effect = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    struct stream stream = {archive, 0};
    CLEANUP(tar_reader_drop)
    struct tar_reader *reader = tar_reader_new((struct byte_source){read_stream, &stream});
    for (struct archive_entry *member;;) {
        assert_ok(tar_reader_next(reader, &member, &err));
        if (!member) {
            return effect;
        }
        char contents[10000] = "";
        struct byte_source source = tar_reader_contents(reader);
        assert_ok(source.read(source.context, contents, sizeof contents - 1, &(size_t){0}, &err));
        const char *attribute = NULL;
        archive_entry_xattr_reset(member);
        archive_entry_xattr_next(member, &attribute, &(const void *){0}, &(size_t){0});
        char *path = tar_clean_name(archive_entry_pathname(member), &err);
        if (!attribute && strstr(g_hash_table_lookup(effect, path) ?: "", "user.overlay.opaque")) {
            attribute = "user.overlay.opaque";
        }
        const char *twin = archive_entry_hardlink(member);
        g_hash_table_replace(
            effect, path,
            twin ? g_strdup(g_hash_table_lookup(effect, twin))
                 : g_strdup_printf("%o %ld %d %s %s %s", archive_entry_mode(member),
                                   archive_entry_mtime_nsec(member), (int)archive_entry_uid(member),
                                   archive_entry_symlink(member) ?: "", attribute ?: "", contents));
    }
}

static void assert_is_in(void *path, void *description, void *other)
{
    assert_string_equal(g_hash_table_lookup(other, path) ?: "", description);
}

TEST(an_upper_layer_comes_back_the_same_from_the_store)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    for (int round = 0; round < 100; round++) {
        struct error err;
        g_autoptr(GString) upper = random_upper(random);
        g_autoptr(GString) stored = NULL, repacked = NULL, again = NULL;
        assert_ok(stored = rewrite(upper, LAYER_FROM_OVERLAY, GIB, &err));
        assert_ok(repacked = rewrite(stored, LAYER_REPACK, GIB, &err));
        assert_true(g_string_equal(stored, repacked));
        assert_ok(again = rewrite(stored, LAYER_TO_OVERLAY, GIB, &err));
        g_autoptr(GHashTable) before = effect_of(upper), after = effect_of(again);
        assert_int_equal(g_hash_table_size(before), g_hash_table_size(after));
        g_hash_table_foreach(before, assert_is_in, after);

        assert_fails(
            rewrite(stored, LAYER_TO_OVERLAY, 4096 * (int64_t)g_hash_table_size(before) - 1, &err),
            ERROR_TOO_LARGE, "larger than");
        assert_fails(
            rewrite(g_string_truncate(stored, stored->len / 2), LAYER_TO_OVERLAY, GIB, &err),
            ERROR_INVALID, "not a readable tar archive");
    }
}

/* Lengths lie around those at which a field overflows, or a record's count gains a digit. */
TEST(libarchive_reads_what_a_header_says)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(5);
    for (int round = 0; round < 2000; round++) {
        g_autofree char *path = g_strdup_printf("\xE9\n=%0*d", round % 1100, round);
        int64_t size = (int64_t)g_rand_int(random) << g_rand_int_range(random, 0, 12);
        int64_t offset = size / 3;
        CLEANUP(tar_member_drop) struct archive_entry *member = archive_entry_new();
        archive_entry_copy_pathname(member, path);
        archive_entry_set_mode(member, S_IFREG | (g_rand_int(random) & 07777));
        archive_entry_set_uid(member, g_rand_int(random) >> round % 32);
        archive_entry_set_mtime(member, (gint32)g_rand_int(random) * 8L, round % 3 * 7L);
        archive_entry_set_size(member, size);
        if (round % 2) {
            archive_entry_sparse_add_entry(member, offset, offset);
        }
        g_autoptr(GString) bytes = g_string_new("");
        assert_int_equal(tar_header_write(member, bytes), round % 2 ? offset : size);

        struct error err;
        struct archive_entry *read;
        struct stream stream = {bytes, 0};
        CLEANUP(tar_reader_drop)
        struct tar_reader *reader = tar_reader_new((struct byte_source){read_stream, &stream});
        assert_ok(tar_reader_next(reader, &read, &err));
        assert_string_equal(archive_entry_pathname(read), path);
        archive_entry_set_dev(read, 0);
        archive_entry_set_ino(read, 0);
        assert_memory_equal(archive_entry_stat(read), archive_entry_stat(member),
                            sizeof(struct stat));
    }
}

/* One file of zeros. */
static GString *archive_of(const char *path, int64_t size)
{
    struct error err;
    GString *bytes = g_string_new("");
    g_autoptr(GString) zeros = g_string_set_size(g_string_new(""), (size_t)size);
    memset(zeros->str, 0, zeros->len);
    CLEANUP(tar_writer_drop)
    struct tar_writer *writer = tar_writer_new((struct byte_sink){append, bytes}, false);
    CLEANUP(tar_member_drop) struct archive_entry *member = archive_entry_new();
    archive_entry_copy_pathname(member, path);
    archive_entry_set_mode(member, S_IFREG | 0755);
    archive_entry_set_size(member, size);
    assert_ok(tar_writer_add(writer, member,
                             (struct byte_source){read_stream, &(struct stream){zeros, 0}}, &err));
    assert_ok(tar_writer_finish(writer, &err));
    return bytes;
}

TEST(implied_folders_and_bytes_that_are_left_out_count_against_the_limit)
{
    struct error err;
    g_autoptr(GString) path = g_string_new("f");
    while (path->len < 2000) {
        g_string_prepend(path, "d/");
    }
    g_autoptr(GString) deep = archive_of(path->str, 0), heavy = archive_of(".wh.f", 2 * MIB);
    assert_fails(rewrite(deep, LAYER_TO_OVERLAY, MIB, &err), ERROR_TOO_LARGE, "larger than");
    assert_fails(rewrite(heavy, LAYER_TO_OVERLAY, MIB, &err), ERROR_TOO_LARGE, "larger than");
}

TEST(only_one_compression_is_undone)
{
    struct error err;
    g_autoptr(GString) plain = archive_of("f", 1);
    g_autoptr(GString) once = rewrite(plain, LAYER_REPACK, MIB, &err);
    g_autoptr(GString) twice = g_string_set_size(g_string_new(""), ZSTD_compressBound(once->len));
    g_string_truncate(twice, ZSTD_compress(twice->str, twice->len, once->str, once->len, 1));
    assert_fails(rewrite(twice, LAYER_REPACK, MIB, &err), ERROR_INVALID, "not a readable tar");
}

static void add_header(GString *archive, char type, size_t size)
{
    char block[512] = "f";
    unsigned sum = 8 * ' ';
    g_snprintf(block + 124, 12, "%011zo", size);
    block[156] = type;
    g_strlcpy(block + 257, "ustar", 6);
    block[263] = block[264] = '0';
    for (size_t i = 0; i < sizeof block; i++) {
        sum += (unsigned char)block[i];
    }
    g_snprintf(block + 148, 8, "%06o", sum);
    g_string_append_len(archive, block, sizeof block);
}

/* libarchive keeps all of it in memory. */
TEST(the_map_of_a_sparse_file_has_a_bound)
{
    static const char marks[512] = "22 GNU.sparse.major=1\n22 GNU.sparse.minor=0\n";
    struct error err;
    g_autoptr(GString) archive = g_string_new("");
    add_header(archive, 'x', strlen(marks));
    g_string_append_len(archive, marks, sizeof marks);
    add_header(archive, '0', GIB);
    for (g_string_append(archive, "100000000\n"); archive->len < 5 * MIB;) {
        g_string_append(archive, "000000000000001\n000000000000000\n");
    }
    assert_fails(rewrite(archive, LAYER_REPACK, GIB, &err), ERROR_INVALID, "headers");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_upper_layer_comes_back_the_same_from_the_store),
        cmocka_unit_test(libarchive_reads_what_a_header_says),
        cmocka_unit_test(implied_folders_and_bytes_that_are_left_out_count_against_the_limit),
        cmocka_unit_test(only_one_compression_is_undone),
        cmocka_unit_test(the_map_of_a_sparse_file_has_a_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
