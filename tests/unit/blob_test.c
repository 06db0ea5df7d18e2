/* The same behaviours of both stores. S3 is a real server, named by MAYFLY_TEST_S3_* variables. */
#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/cleanup.h"
#include "lib/base/id.h"
#include "lib/base/units.h"
#include "lib/blob/blob.h"
#include "lib/blob/s3_call.h"
#include "tests/unit/expect.h"

#define BUCKET "unit-tests"

struct fixture {
    struct blob_store *store;
    char *folder; /* NULL for S3 */
    char key[64]; /* which no other run uses */
};

static const char *required_variable(const char *name)
{
    const char *value = g_getenv(name);
    if (!value) {
        fail_msg("%s is not set; `make test` starts an S3 server and sets it", name);
    }
    return value;
}

static struct s3_options real_options(void)
{
    return (struct s3_options){
        .endpoint = required_variable("MAYFLY_TEST_S3_ENDPOINT"),
        .bucket = BUCKET,
        .access_key = required_variable("MAYFLY_TEST_S3_ACCESS_KEY"),
        .secret_key = required_variable("MAYFLY_TEST_S3_SECRET_KEY"),
    };
}

static int set_up(void **state, struct blob_store *store, char *folder)
{
    struct error err;
    assert_ok(blob_store_prepare(store, &err));
    struct fixture *f = *state = g_new(struct fixture, 1);
    *f = (struct fixture){.store = store, .folder = folder};
    g_snprintf(f->key, sizeof f->key, "%s/deep/object", id_new().text);
    return 0;
}

static int set_up_s3(void **state)
{
    struct s3_options options = real_options();
    return set_up(state, blob_store_new_s3(&options, &(struct error){0}), NULL);
}

static int set_up_directory(void **state)
{
    char *folder = g_dir_make_tmp("blob-test-XXXXXX", NULL);
    rmdir(folder);
    return set_up(state, blob_store_new_directory(folder, &(struct error){0}), folder);
}

static int tear_down(void **state)
{
    g_autofree struct fixture *f = *state;
    g_autofree char *folder = f->folder;
    CLEANUP(blob_store_drop) struct blob_store *store = f->store;
    struct error err;
    assert_ok(blob_delete(store, f->key, &err));
    /* Which works only if no draft and no empty folder was left behind. */
    return folder ? rmdir(folder) : 0;
}

static void assert_holds(struct blob_store *store, const char *key, const void *data, size_t size)
{
    struct error err;
    int64_t stated;
    g_autoptr(GBytes) bytes = blob_get(store, key, size, &err);
    assert_ok(bytes);
    assert_bytes_equal(bytes, data, size);
    assert_ok(blob_stat(store, key, &stated, &err));
    assert_int_equal(stated, size);
}

static void an_object_is_stored_replaced_and_deleted(void **state)
{
    struct fixture *f = *state;
    struct error err;
    assert_ok(blob_put(f->store, f->key, "a\0b", 3, &err));
    assert_holds(f->store, f->key, "a\0b", 3);
    assert_fails(blob_get(f->store, f->key, 2, &err), ERROR_TOO_LARGE, "larger than 2B");
    assert_ok(blob_put(f->store, f->key, NULL, 0, &err));
    assert_holds(f->store, f->key, "", 0);
    assert_ok(blob_delete(f->store, f->key, &err));
    assert_fails(blob_get(f->store, f->key, KIB, &err), ERROR_NOT_FOUND, f->key);
    assert_fails(blob_stat(f->store, f->key, &(int64_t){0}, &err), ERROR_NOT_FOUND, f->key);
}

static void a_key_may_hold_any_character(void **state)
{
    struct fixture *f = *state;
    struct error err;
    g_autofree char *key = g_strconcat(f->key, " é+a=b&c?d#e%2F*'<>\"/..x", NULL);
    assert_ok(blob_put(f->store, key, "x", 1, &err));
    assert_holds(f->store, key, "x", 1);
    assert_ok(blob_delete(f->store, key, &err));
}

static void a_key_that_is_not_a_plain_path_is_refused(void **state)
{
    static const char *const keys[] = {"", "/a", "a/", "a//b", ".", "a/./b", "a/../b"};
    struct fixture *f = *state;
    struct error err;
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        assert_fails(blob_put(f->store, keys[i], "x", 1, &err), ERROR_INVALID, "a key has");
        assert_fails(blob_get(f->store, keys[i], 1, &err), ERROR_INVALID, "a key has");
        assert_fails(blob_delete(f->store, keys[i], &err), ERROR_INVALID, "a key has");
    }
}

static void a_range_gives_as_much_as_the_object_has(void **state)
{
    static const struct {
        int64_t offset, length;
        const char *text;
    } ranges[] = {
        {2, 3, "234"}, {7, BLOB_TO_END, "789"}, {8, 50, "89"}, {4, 0, ""}, {10, BLOB_TO_END, ""},
        {99, 1, ""},   {9, INT64_MAX, "9"},
    };
    struct fixture *f = *state;
    struct error err;
    assert_ok(blob_put(f->store, f->key, "0123456789", 10, &err));
    for (size_t i = 0; i < G_N_ELEMENTS(ranges); i++) {
        CLEANUP(blob_reader_drop) struct blob_reader *reader = NULL;
        assert_ok(reader =
                      blob_reader_new(f->store, f->key, ranges[i].offset, ranges[i].length, &err));
        assert_int_equal(blob_reader_size(reader), 10);
        char text[16] = "";
        size_t got;
        assert_ok(blob_reader_read(reader, text, sizeof text, &got, &err));
        assert_string_equal(text, ranges[i].text);
        assert_int_equal(got, strlen(text));
    }
}

static void a_large_object_shows_only_once_it_is_committed(void **state)
{
    static const size_t sizes[] = {8 * MIB, 16 * MIB, 16 * MIB + 1};
    struct fixture *f = *state;
    struct error err;
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        assert_ok(blob_put(f->store, f->key, "old", 3, &err));
        g_autofree char *data = noise_new(sizes[i]);
        CLEANUP(blob_writer_drop)
        struct blob_writer *writer = blob_writer_new(f->store, f->key, &err);
        for (size_t at = 0; at < sizes[i]; at += 999999) {
            assert_ok(blob_writer_write(writer, data + at, MIN(999999, sizes[i] - at), &err));
        }
        assert_holds(f->store, f->key, "old", 3);
        assert_ok(blob_writer_commit(writer, &err));
        assert_holds(f->store, f->key, data, sizes[i]);
    }
}

static bool has_unfinished_upload(const struct fixture *f)
{
    struct error err;
    const struct sigv4_pair query[] = {{"uploads", ""}, {"prefix", f->key}, {0}};
    struct s3_call call = {(struct s3 *)f->store, "GET", .query = query};
    AUTO_REPLY struct s3_reply reply = {0};
    assert_ok(s3_call(&call, &reply, &err));
    g_autofree char *id = s3_reply_text(&reply, "UploadId");
    return id != NULL;
}

static void an_abandoned_write_leaves_nothing(void **state)
{
    struct fixture *f = *state;
    struct error err;
    g_autofree char *data = g_malloc0(9 * MIB);
    struct blob_writer *writer = blob_writer_new(f->store, f->key, &err);
    assert_ok(blob_writer_write(writer, data, 9 * MIB, &err));
    assert_true(f->folder || has_unfinished_upload(f));
    blob_writer_free(writer);
    assert_true(f->folder || !has_unfinished_upload(f));
    assert_fails(blob_get(f->store, f->key, KIB, &err), ERROR_NOT_FOUND, "");
}

/* Returns the first failure's message, or NULL. */
static void *churn(void *context)
{
    const struct fixture *f = context;
    struct error err;
    g_autofree char *key = g_strconcat(f->key, id_new().text, NULL);
    for (int i = 0; i < 15; i++) {
        g_autoptr(GBytes) bytes = NULL;
        if (!blob_put(f->store, key, key, strlen(key), &err) ||
            !(bytes = blob_get(f->store, key, KIB, &err)) || !blob_delete(f->store, key, &err)) {
            return g_strdup(err.message);
        }
        if (!g_str_equal(g_bytes_get_data(bytes, NULL), key)) {
            return g_strdup("another thread's object came back");
        }
    }
    return NULL;
}

static void threads_share_a_store_and_a_folder(void **state)
{
    GThread *threads[4];
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++) {
        threads[i] = g_thread_new("churn", churn, *state);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++) {
        g_autofree char *failure = g_thread_join(threads[i]);
        assert_string_equal(failure ? failure : "", "");
    }
}

static void preparing_removes_old_drafts_and_spares_young_ones(void **state)
{
    struct fixture *f = *state;
    struct error err;
    g_autofree char *old = g_build_filename(f->folder, ".draft-old", NULL);
    assert_true(g_file_set_contents(old, "x", 1, NULL));
    assert_int_equal(utimensat(AT_FDCWD, old, (struct timespec[2]){0}, 0), 0);
    CLEANUP(blob_writer_drop) struct blob_writer *writer = blob_writer_new(f->store, f->key, &err);
    assert_ok(blob_store_prepare(f->store, &err));
    assert_false(g_file_test(old, G_FILE_TEST_EXISTS));
    assert_ok(blob_writer_commit(writer, &err));
}

TEST(a_wrong_secret_is_named_as_the_cause)
{
    struct error err;
    struct s3_options options = real_options();
    options.secret_key = "not the secret";
    CLEANUP(blob_store_drop) struct blob_store *store = blob_store_new_s3(&options, &err);
    assert_fails(blob_store_prepare(store, &err), ERROR_SYSTEM, "SignatureDoesNotMatch");
}

TEST(a_missing_bucket_is_not_a_missing_key)
{
    struct error err;
    struct s3_options options = real_options();
    options.bucket = "never-made";
    CLEANUP(blob_store_drop) struct blob_store *store = blob_store_new_s3(&options, &err);
    assert_fails(blob_stat(store, "a", &(int64_t){0}, &err), ERROR_SYSTEM, "NoSuchBucket");
    assert_fails(blob_get(store, "a", 1, &err), ERROR_SYSTEM, "NoSuchBucket");
    assert_fails(blob_delete(store, "a", &err), ERROR_SYSTEM, "NoSuchBucket");
}

#define ON(kind, test)                                             \
    {                                                              \
#test " (" #kind ")", test, set_up_##kind, tear_down, NULL \
    }
#define ON_BOTH(test) ON(directory, test), ON(s3, test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(an_object_is_stored_replaced_and_deleted),
        ON_BOTH(a_key_may_hold_any_character),
        ON_BOTH(a_key_that_is_not_a_plain_path_is_refused),
        ON_BOTH(a_range_gives_as_much_as_the_object_has),
        ON_BOTH(a_large_object_shows_only_once_it_is_committed),
        ON_BOTH(an_abandoned_write_leaves_nothing),
        ON_BOTH(threads_share_a_store_and_a_folder),
        ON(directory, preparing_removes_old_drafts_and_spares_young_ones),
        cmocka_unit_test(a_wrong_secret_is_named_as_the_cause),
        cmocka_unit_test(a_missing_bucket_is_not_a_missing_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
