/* Listings and drafts in both stores. S3 is a real server, named by MAYFLY_TEST_S3_* variables. */
#include <unistd.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/id.h"
#include "lib/blob/listing.h"
#include "tests/unit/expect.h"

struct fixture {
    struct blob_store *store;
    char *directory;  /* NULL for S3 */
    struct id folder; /* which no other run uses */
    int count;
    bool verdict;
};

static int set_up(void **state, struct blob_store *store, char *directory)
{
    struct error err;
    assert_non_null(store);
    assert_ok(blob_store_prepare(store, &err));
    struct fixture *f = *state = g_new(struct fixture, 1);
    *f = (struct fixture){.store = store, .directory = directory, .folder = id_new()};
    return 0;
}

static int set_up_s3(void **state)
{
    struct s3_options options = {
        .endpoint = g_getenv("MAYFLY_TEST_S3_ENDPOINT"),
        .bucket = "unit-tests",
        .access_key = g_getenv("MAYFLY_TEST_S3_ACCESS_KEY"),
        .secret_key = g_getenv("MAYFLY_TEST_S3_SECRET_KEY"),
    };
    return set_up(state, blob_store_new_s3(&options, &(struct error){0}), NULL);
}

static int set_up_directory(void **state)
{
    char *directory = g_dir_make_tmp("listing-test-XXXXXX", NULL);
    return set_up(state, blob_store_new_directory(directory, &(struct error){0}), directory);
}

static int tear_down(void **state)
{
    g_autofree struct fixture *f = *state;
    g_autofree char *directory = f->directory;
    blob_store_free(f->store);
    /* Which works only if nothing was left behind. */
    return directory ? rmdir(directory) : 0;
}

static bool count_and_delete(void *context, const struct blob_entry *entry, struct error *err)
{
    struct fixture *f = context;
    f->count++;
    assert_in_range(entry->modified_ms, clock_wall_ms() - 5 * MINUTE_MS, clock_wall_ms());
    return blob_stat(f->store, entry->key, &(int64_t){0}, err) &&
           blob_delete(f->store, entry->key, err);
}

static void a_listing_shows_each_object_once_while_they_are_deleted(void **state)
{
    struct fixture *f = *state;
    struct error err;
    int total = f->directory ? 30 : 520;
    for (int i = 0; i < total; i++) {
        g_autofree char *key = g_strdup_printf("%s/%d/a&<é> %d", f->folder.text, i % 7, i);
        assert_ok(blob_put(f->store, key, "x", 1, &err));
    }
    g_autofree char *neighbour = g_strconcat(f->folder.text, "x/a", NULL);
    assert_ok(blob_put(f->store, neighbour, "x", 1, &err));
    for (int round = 0; round < 2; round++) {
        assert_ok(blob_list(f->store, f->folder.text, count_and_delete, f, &err));
        assert_int_equal(f->count, total);
    }
    assert_ok(blob_delete(f->store, neighbour, &err));
}

static bool judge(void *context, const char *key, bool *is_abandoned, struct error *err)
{
    (void)key, (void)err;
    *is_abandoned = ((struct fixture *)context)->verdict;
    return true;
}

/* Whether a writer that is under way can still commit after a sweep. */
static bool survives(struct fixture *f, const char *folder, int64_t before_ms, bool verdict)
{
    struct error err;
    g_autofree char *key = g_strconcat(f->folder.text, "/large", NULL);
    g_autofree char *data = g_malloc0(9 * MIB);
    CLEANUP(blob_writer_drop) struct blob_writer *writer = blob_writer_new(f->store, key, &err);
    assert_ok(blob_writer_write(writer, data, 9 * MIB, &err));
    f->verdict = verdict;
    assert_ok(
        blob_discard_drafts(f->store, &(struct blob_drafts){folder, before_ms, judge, f}, &err));
    bool has_survived = blob_writer_commit(writer, &err);
    assert_ok(blob_delete(f->store, key, &err));
    return has_survived;
}

static void an_upload_is_aborted_only_if_it_is_known_to_be_dead(void **state)
{
    struct fixture *f = *state;
    int64_t later_ms = clock_wall_ms() + HOUR_MS;
    assert_true(survives(f, f->folder.text, later_ms, false));
    assert_true(survives(f, f->folder.text, later_ms - 2 * HOUR_MS, true));
    assert_true(survives(f, "elsewhere", later_ms, true));
    assert_false(survives(f, f->folder.text, later_ms, true));
    assert_false(survives(f, f->folder.text, later_ms + BLOB_WRITER_LIFETIME_MS, false));
}

static void a_draft_goes_only_if_no_writer_holds_it(void **state)
{
    struct fixture *f = *state;
    g_autofree char *dead = g_build_filename(f->directory, ".draft-dead", NULL);
    assert_true(g_file_set_contents(dead, "x", 1, NULL));
    assert_true(survives(f, f->folder.text, INT64_MAX, true));
    assert_false(g_file_test(dead, G_FILE_TEST_EXISTS));
}

#define ON(kind, test) cmocka_unit_test_setup_teardown(test, set_up_##kind, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON(directory, a_listing_shows_each_object_once_while_they_are_deleted),
        ON(s3, a_listing_shows_each_object_once_while_they_are_deleted),
        ON(s3, an_upload_is_aborted_only_if_it_is_known_to_be_dead),
        ON(directory, a_draft_goes_only_if_no_writer_holds_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
