/* Seeded weeks of a project's jobs, on real Redis and a clock of the test's, beside a plain log. */
#include "state/stats.h"

#include "lib/base/array.h"
#include "lib/base/clock.h"
#include "schemas/reason.h"
#include "state/scripts.h"
#include "tests/unit/expect.h"

#define EVENTS 900

/* One call of a script. */
struct happening {
    int64_t at_ms, run_ms;
    const char *reason; /* NULL if no job ended */
    int waiting;        /* after it */
};

struct walk {
    struct event_base *base;
    struct settings settings;
    struct state *state;
    struct redis *redis;
    GRand *random;
    char run[80];
    bool has_chores, is_answered;
    void (*check)(struct walk *walk, const struct redis_reply *reply);

    struct redis_library library;
    int64_t now_ms;
    struct happening log[EVENTS + 1];
    size_t count;
};

#include "tests/unit/walk.h"

#include "tests/unit/redis_rig.h"

EMBED_TEXT(note_source, "tests/unit/note_stats.lua");

static void pass_time(struct walk *walk)
{
    static const int gaps_ms[] = {10, 3000, 3000, 20000, 200000, 4000000};
    int gap_ms = pick(walk, 100) ? gaps_ms[pick(walk, ARRAY_LENGTH(gaps_ms))] : 200000000;
    walk->now_ms += pick(walk, gap_ms);
}

static void happen(struct walk *walk)
{
    int before = walk->log[walk->count - 1].waiting;
    struct happening *it = &walk->log[walk->count++];
    *it =
        (struct happening){walk->now_ms, pick(walk, 1 << pick(walk, 27)),
                           reason_names[pick(walk, (int)g_strv_length((char **)reason_names) + 1)],
                           pick(walk, 3) ? pick(walk, 1000) : before};
    struct redis_words *words = state_words(walk->state);
    redis_add_number(words, it->at_ms);
    redis_add_number(words, it->waiting - before);
    if (it->reason) {
        redis_add_text(words, it->reason);
        redis_add_number(words, it->run_ms);
    }
    redis_run(walk->redis, &walk->library, "note", words, on_reply, walk);
    await(walk, NULL);
}

static int compare_numbers(const void *one, const void *other)
{
    return (int)(*(const int64_t *)one - *(const int64_t *)other);
}

static void check_percentiles(const json_t *given, GArray *times)
{
    g_array_sort(times, compare_numbers);
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)given, name, value) {
        assert_int_equal(json_is_null(value), times->len == 0);
        if (times->len > 0) {
            int64_t rank = (times->len * g_ascii_strtoll(name + 1, NULL, 10) + 99) / 100;
            int64_t exact = g_array_index(times, int64_t, rank - 1);
            assert_in_range(llabs(json_integer_value(value) - exact), 0, exact / 10 + 1);
        }
    }
}

static void check_bucket(const struct walk *walk, const json_t *bucket, int64_t from_ms,
                         int64_t to_ms)
{
    json_auto_t *reasons = json_object();
    g_autoptr(GArray) times = g_array_new(false, false, sizeof(int64_t));
    int peak = 0;
    for (const struct happening *it = walk->log; it < walk->log + walk->count && it->at_ms < to_ms;
         it++) {
        peak = it->at_ms < from_ms ? it->waiting : MAX(peak, it->waiting);
        if (it->at_ms >= from_ms && it->reason) {
            json_int_t count = json_integer_value(json_object_get(reasons, it->reason));
            json_object_set_new(reasons, it->reason, json_integer(count + 1));
            g_array_append_val(times, it->run_ms);
        }
    }
    assert_string_equal(json_string_value(json_object_get(bucket, "at")),
                        clock_format(from_ms).text);
    assert_int_equal(json_integer_value(json_object_get(bucket, "waiting")), peak);
    assert_true(json_equal(json_object_get(bucket, "reasons"), reasons));
    check_percentiles(json_object_get(bucket, "run_ms"), times);
}

static void check_range(struct walk *walk, const struct redis_reply *reply)
{
    json_auto_t *stats = state_stats_read(reply);
    const json_t *buckets = json_object_get(stats, "buckets");
    int64_t step_ms = json_integer_value(json_object_get(stats, "step_ms"));
    int64_t end_ms = (walk->now_ms / step_ms + 1) * step_ms;
    int64_t at_ms = end_ms - step_ms * (int64_t)json_array_size(buckets);
    check_bucket(walk, json_object_get(stats, "total"), at_ms, end_ms);
    for (size_t i = 0; i < json_array_size(buckets); i++, at_ms += step_ms) {
        check_bucket(walk, json_array_get(buckets, i), at_ms, at_ms + step_ms);
    }
}

static void read_range(struct walk *walk)
{
    struct redis_words *words = state_words(walk->state);
    redis_add_number(words, walk->now_ms);
    redis_add_text(words, "p");
    redis_add_text(words, stats_range_names[pick(walk, 4)]);
    redis_run(walk->redis, &walk->library, "read", words, on_reply, walk);
    await(walk, check_range);
}

static void check_bounded(struct walk *walk, const struct redis_reply *reply)
{
    (void)walk;
    assert_in_range(redis_number(reply), 1, 90 + 60 + 96 + 84 + 2);
}

static void check_two_keys(struct walk *walk, const struct redis_reply *reply)
{
    (void)walk;
    assert_int_equal(redis_count(reply), 2);
}

TEST(each_bucket_of_each_range_is_what_happened_in_it)
{
    g_autofree struct walk *walk = g_new0(struct walk, 1);
    g_autofree char *read_source =
        g_strconcat("#!lua\nargs.now_ms = args.number()",
                    strchr(script_files[SCRIPT_STATS_READ].source, '\n'), NULL);
    rig_open(walk, 15);
    scripts_link(&walk->library, (struct lua_file[]){{"note", note_source}, {"read", read_source}},
                 2);
    for (guint32 seed = 1; seed <= 3; seed++) {
        rig_reset(walk, seed);
        walk->now_ms = 1800000000000;
        for (walk->count = 1; walk->count <= EVENTS;) {
            pass_time(walk);
            (pick(walk, 8) ? happen : read_range)(walk);
        }
        COMMAND(walk, check_bounded, "HLEN", "mf:stats:p");
        COMMAND(walk, check_two_keys, "KEYS", "mf:stats*");
    }
    redis_library_clear(&walk->library);
    rig_close(walk);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_bucket_of_each_range_is_what_happened_in_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
