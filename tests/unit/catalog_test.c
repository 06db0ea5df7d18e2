/* Seeded walks of changes to the catalog, on real Redis and a directory, beside a model. */
#include <ftw.h>
#include <stdio.h>

#include "lib/base/cleanup.h"
#include "lib/blob/listing.h"
#include "state/catalog_parts.h"
#include "state/catalog_refill.h"
#include "state/objects.h"
#include "tests/unit/expect.h"

#define NAMES 6
#define STEPS 100

struct walk {
    struct event_base *base;
    struct settings settings;
    struct state *state;
    struct redis *redis;
    GRand *random;
    char run[80];
    bool has_chores, is_answered;
    void (*check)(struct walk *walk, const struct redis_reply *reply);

    struct blob_store *store;
    struct catalog *catalog;
    json_int_t values[NAMES]; /* 0 for a name that is missing */
    json_int_t serial, found;
    enum error_kind failure;
};

#include "tests/unit/walk.h"

#include "tests/unit/redis_rig.h"

/* Two projects have the same names. */
static struct catalog_name name_of(int number)
{
    static const char *const names[] = {"x", "y", "z"};
    return (struct catalog_name){CATALOG_KEY, number % 2 ? "a" : "b", names[number / 2]};
}

static void on_written(void *context, bool existed, const struct error *err)
{
    struct walk *walk = context;
    walk->found = existed;
    walk->failure = err ? err->kind : 0;
    walk->is_answered = true;
}

static void change(struct walk *walk)
{
    int number = pick(walk, NAMES);
    enum catalog_change how = (enum catalog_change)pick(walk, 3);
    json_int_t value = how == CATALOG_DELETE ? 0 : ++walk->serial;
    json_auto_t *document = value ? json_pack("{sI}", "value", value) : NULL;
    catalog_write(walk->catalog, name_of(number), how, document, on_written, walk);
    await(walk, NULL);
    bool exists = walk->values[number] != 0;
    assert_int_equal(walk->failure, how == CATALOG_CREATE && exists    ? ERROR_CONFLICT
                                    : how == CATALOG_DELETE && !exists ? ERROR_NOT_FOUND
                                                                       : 0);
    if (!walk->failure) {
        assert_int_equal(walk->found, exists);
        walk->values[number] = value;
    }
}

static void on_found(void *context, const struct catalog_entry *entry, const struct error *err)
{
    struct walk *walk = context;
    assert_true(entry || err->kind == ERROR_NOT_FOUND);
    walk->found = entry ? json_integer_value(json_object_get(entry->document, "value")) : 0;
    walk->is_answered = true;
}

static void read_all(struct walk *walk)
{
    for (int number = 0; number < NAMES; number++) {
        catalog_read(walk->catalog, name_of(number), on_found, walk);
        await(walk, NULL);
        assert_int_equal(walk->found, walk->values[number]);
    }
}

/* The next change or read finds it stale, and has it refilled. */
static void roll_back(struct walk *walk)
{
    while (walk->catalog->refilling_run) {
        event_base_loop(walk->base, EVLOOP_ONCE);
    }
    rig_roll_back(walk);
}

/* As a writer leaves it that was slow, and died before it could tell Redis. */
static void leave_an_old_version(struct walk *walk)
{
    int number = pick(walk, NAMES);
    g_autofree char *key = version_key((struct version){name_of(number), ++walk->serial});
    const char json[] = "{\"value\": -1}";
    struct error err;
    assert_ok(!walk->values[number] || blob_put(walk->store, key, json, sizeof json - 1, &err));
}

static bool count_version(void *count, const struct blob_entry *entry, struct error *err)
{
    (void)entry, (void)err;
    ++*(int *)count;
    return true;
}

static void check_one_version_each(struct walk *walk)
{
    struct error err;
    CLEANUP(blocking_drop)
    struct blocking *redis = blocking_new(&walk->settings, &walk->catalog->is_stopping, &err);
    int count = 0;
    assert_ok(redis && catalog_refill(redis, walk->store, &err) &&
              blob_list(walk->store, CATALOG_FOLDER, count_version, &count, &err));
    assert_int_equal(count, NAMES);
}

static int remove_file(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void take_walk(struct walk *walk)
{
    static void (*const steps[])(struct walk *) = {change,   change,    change,
                                                   change,   change,    read_all,
                                                   rig_copy, roll_back, leave_an_old_version};
    struct error err;
    g_autofree char *folder = g_dir_make_tmp("mayfly-catalog-XXXXXX", NULL);
    struct pool *pool = pool_new(walk->base, 2, &err);
    assert_ok(pool && (walk->store = blob_store_new_directory(folder, &err)) &&
              blob_put(walk->store, FLEET_KEY, "fleet", strlen("fleet"), &err));
    walk->catalog = catalog_new(walk->base, &walk->settings, walk->state, walk->store, pool);
    memset(walk->values, 0, sizeof walk->values);
    for (int step = 0; step < STEPS; step++) {
        steps[pick(walk, G_N_ELEMENTS(steps))](walk);
    }
    roll_back(walk);
    read_all(walk);
    pool_free(pool);
    check_one_version_each(walk);
    catalog_free(walk->catalog);
    blob_store_free(walk->store);
    assert_int_equal(nftw(folder, remove_file, 8, FTW_DEPTH | FTW_PHYS), 0);
}

TEST(every_answered_change_outlasts_a_rollback_and_old_versions_go)
{
    struct walk walk = {0};
    rig_open(&walk, 13);
    for (guint32 seed = 1; seed <= 2; seed++) {
        rig_reset(&walk, seed);
        take_walk(&walk);
    }
    rig_close(&walk);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_answered_change_outlasts_a_rollback_and_old_versions_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
