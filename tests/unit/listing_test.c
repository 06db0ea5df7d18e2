/* Seeded walks of a few thousand jobs, on real Redis: each listing is what a plain scan finds. */
#include "lib/base/array.h"
#include "state/lookup.h"
#include "state/scripts.h"
#include "tests/unit/expect.h"

#define JOBS 2600
#define STEPS 160
#define MOST_AT_ONCE 200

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
    struct submission jobs[JOBS];
    struct submissions some;
    GQueue running; /* of "ID TOKEN" */
    struct job_query query;
    GString *found;
    char cursor[32];
    int calls, long_listings, empty_listings;
};

#include "tests/unit/walk.h"

#include "tests/unit/redis_rig.h"

EMBED_TEXT(plain_scan, "tests/unit/plain_scan.lua");
EMBED_TEXT(upset_jobs, "tests/unit/upset_jobs.lua");

#define ONE_OF(walk, ...) \
    ((const char *[]){__VA_ARGS__})[pick(walk, ARRAY_LENGTH(((const char *[]){__VA_ARGS__})))]

/* In every other hundred the jobs are alike, so that Redis takes them as a series. */
static void make_job(struct walk *walk, int number)
{
    g_autofree char *id = g_strdup_printf("%d", number);
    json_auto_t *document =
        number / 100 % 2
            ? json_pack("{ss ss ss s{ss}}", "id", id, "command", "true", "queue", "a", "labels",
                        "kind", "x")
            : json_pack("{ss ss ss s{ss ss ss*}}", "id", id, "command", "true", "queue",
                        number % 500 ? ONE_OF(walk, "a", "b") : "rare", "labels", "own", id, "kind",
                        ONE_OF(walk, "x", "y=z", ""), "rare", pick(walk, 400) ? NULL : "é");
    struct error err;
    CLEANUP(job_drop) struct job *job = job_read(document, TYPING_STRICT, &err);
    assert_ok(job && submission_init(&walk->jobs[number], job, &(struct project){0}, &err));
}

static void note_reservations(struct walk *walk, const struct redis_reply *reply)
{
    struct error err;
    assert_ok(state_reserve_read(reply, walk->some, &(size_t){0}, &err));
}

/* Some are new, some expired, and some only join a batch. Some stay reserved, or sent. */
static void submit(struct walk *walk)
{
    int first = pick(walk, JOBS - MOST_AT_ONCE);
    walk->some = (struct submissions){DEFAULT_PROJECT, ONE_OF(walk, NULL, "b1", "b2", "b3"),
                                      &walk->jobs[first], 1 + (size_t)pick(walk, MOST_AT_ONCE)};
    void (*const stages[])(struct state *, struct submissions, redis_done *,
                           void *) = {state_reserve, state_confirm, state_admit_directly};
    for (size_t i = 0; i < ARRAY_LENGTH(stages); i++) {
        if (pick(walk, 4) > 0) {
            stages[i](walk->state, walk->some, on_reply, walk);
            await(walk, i == 0 ? note_reservations : NULL);
        }
    }
}

static void note_claims(struct walk *walk, const struct redis_reply *reply)
{
    reply = state_claim_reply(reply).claims;
    for (size_t i = 0; i < redis_count(reply); i++) {
        struct attempt attempt = state_claim_read(redis_at(reply, i)).attempt;
        g_queue_push_tail(&walk->running, g_strjoin(" ", attempt.id, attempt.token, NULL));
    }
}

static void claim(struct walk *walk)
{
    struct claim_request request = {id_new(),        walk->run,     NULL,
                                    id_new_secret(), HOUR_MS,       1 + pick(walk, 150),
                                    whole,           .room = whole, .all_room = whole};
    state_claim(walk->state, &request, on_reply, walk);
    await(walk, note_claims);
}

static void end_some(struct walk *walk, guint count)
{
    for (count = MIN(count, walk->running.length); count > 0; count--) {
        g_autofree char *text = g_queue_pop_head(&walk->running);
        g_auto(GStrv) words = g_strsplit(text, " ", 2);
        struct ending ending = {{DEFAULT_PROJECT, words[0], words[1]},
                                pick(walk, 20) ? VERDICT_FINISHED : VERDICT_LOST,
                                .cause = "a test",
                                .reason = pick(walk, 10) ? REASON_NONE : REASON_EXIT};
        ending.pause_ms = ending.reason == REASON_EXIT && pick(walk, 2) ? 0 : -1;
        state_finish(walk->state, &ending, 1, on_reply, walk);
        await(walk, NULL);
    }
}

static void end(struct walk *walk)
{
    end_some(walk, (guint)pick(walk, 200));
}

static void upset_range(struct walk *walk, const char *deed, int first, int count)
{
    struct redis_words *words = state_words_about(walk->state, DEFAULT_PROJECT, deed);
    redis_add_number(words, first);
    redis_add_number(words, count);
    redis_run(walk->redis, &walk->library, "upset_jobs", words, on_reply, walk);
    await(walk, NULL);
}

static void upset(struct walk *walk)
{
    upset_range(walk, ONE_OF(walk, "cancel", "retry", "expire", "expire"), pick(walk, JOBS),
                pick(walk, 2) ? 3 : 500);
}

/* As if every job were old. */
static void weed(struct walk *walk)
{
    walk->settings.retention_ms = 0;
    for (int round = 0; round < 8; round++) {
        rig_upkeep(walk);
    }
    walk->settings.retention_ms = HOUR_MS;
}

static void note_page(struct walk *walk, const struct redis_reply *reply)
{
    struct job_page page = state_list_read(reply);
    assert_in_range(redis_count(page.views), 0, walk->query.most_jobs);
    for (size_t i = 0; i < redis_count(page.views); i++) {
        g_string_append_printf(walk->found, "%s ",
                               redis_text(redis_at(redis_at(page.views, i), 0)));
    }
    assert_true(!page.cursor || state_is_cursor(page.cursor));
    g_strlcpy(walk->cursor, page.cursor ?: "", sizeof walk->cursor);
}

static void list_all(struct walk *walk)
{
    g_string_truncate(walk->found, 0);
    walk->query.cursor = walk->cursor;
    walk->calls = 0;
    do {
        state_list(walk->state, &walk->query, on_reply, walk);
        await(walk, note_page);
        assert_true(++walk->calls < JOBS);
    } while (*walk->cursor);
}

static void check_scan(struct walk *walk, const struct redis_reply *reply)
{
    assert_string_equal(walk->found->str, redis_text(reply));
    walk->long_listings += walk->calls > 1 && walk->found->len > 0;
    walk->empty_listings += walk->found->len == 0;
}

static void compare(struct walk *walk)
{
    g_autoptr(GPtrArray) labels = g_ptr_array_new();
    walk->query = (struct job_query){DEFAULT_PROJECT,
                                     ONE_OF(walk, NULL, NULL, NULL, NULL, "b1", "b2"),
                                     ONE_OF(walk, NULL, NULL, NULL, NULL, "a", "rare"),
                                     ONE_OF(walk, NULL, "queued", "running", "succeeded", "failed",
                                            "cancelled", "queued running"),
                                     labels,
                                     .most_jobs = pick(walk, 2) ? 1000 : 7 + pick(walk, 50)};
    struct redis_words *words = state_words_about(walk->state, DEFAULT_PROJECT, walk->query.batch);
    redis_add_text(words, walk->query.state);
    redis_add_text(words, walk->query.queue);
    const char *choices[][2] = {{"kind", ONE_OF(walk, "x", "y=z", "")},
                                {"rare", "é"},
                                {"own", walk->jobs[pick(walk, JOBS)].id}};
    for (size_t i = 0; i < ARRAY_LENGTH(choices); i++) {
        if (pick(walk, i == 0 ? 2 : 8) == 0) {
            g_autofree char *piece = g_strdup_printf("\"%s\":\"%s\"", choices[i][0], choices[i][1]);
            redis_add_text(words, piece);
            g_ptr_array_add(labels, (char *)choices[i][0]);
            g_ptr_array_add(labels, (char *)choices[i][1]);
        }
    }
    list_all(walk);
    redis_run(walk->redis, &walk->library, "plain_scan", words, on_reply, walk);
    await(walk, check_scan);
}

static void note_pages_left(struct walk *walk, const struct redis_reply *reply)
{
    walk->has_chores = redis_count(reply) > 0;
}

static void check_that_nothing_stays(struct walk *walk)
{
    upset_range(walk, "cancel", 0, JOBS);
    end_some(walk, G_MAXUINT);
    upset_range(walk, "expire", 0, JOBS);
    int rounds = 0;
    do {
        weed(walk);
        COMMAND(walk, note_pages_left, "KEYS", "mf:page-*");
        assert_true(++rounds < 100);
    } while (walk->has_chores);
}

static int open_walk(void **state)
{
    struct walk *walk = *state = g_new0(struct walk, 1);
    rig_open(walk, 14);
    scripts_link(&walk->library,
                 (struct lua_file[]){{"plain_scan", plain_scan}, {"upset_jobs", upset_jobs}}, 2);
    walk->found = g_string_new(NULL);
    g_rand_set_seed(walk->random, 0);
    for (int number = 0; number < JOBS; number++) {
        make_job(walk, number);
    }
    return 0;
}

static int close_walk(void **state)
{
    g_autofree struct walk *walk = *state;
    for (int number = 0; number < JOBS; number++) {
        submission_clear(&walk->jobs[number]);
    }
    g_string_free(walk->found, true);
    redis_library_clear(&walk->library);
    rig_close(walk);
    return 0;
}

static void a_listing_is_a_plain_scan_through_retries_expiry_and_weeding(void **state)
{
    static void (*const steps[])(struct walk *) = {submit, submit, submit, claim, claim,
                                                   end,    end,    upset,  upset, weed};
    struct walk *walk = *state;
    for (guint32 seed = 1; seed <= 3; seed++) {
        rig_reset(walk, seed);
        for (int step = 0; step < STEPS; step++) {
            steps[pick(walk, ARRAY_LENGTH(steps))](walk);
            compare(walk);
        }
        check_that_nothing_stays(walk);
    }
    assert_true(walk->long_listings > STEPS / 4 && walk->empty_listings < 2 * STEPS);
}

static void a_rare_job_is_found_without_reading_the_others(void **state)
{
    struct walk *walk = *state;
    rig_reset(walk, 1);
    for (size_t first = 0; first < JOBS; first += MOST_AT_ONCE) {
        state_admit_directly(
            walk->state,
            (struct submissions){DEFAULT_PROJECT, "all", &walk->jobs[first], MOST_AT_ONCE},
            on_reply, walk);
        await(walk, NULL);
    }
    upset_range(walk, "cancel", 0, 1);
    g_autoptr(GPtrArray) none = g_ptr_array_new();
    g_autoptr(GPtrArray) label = g_ptr_array_new();
    g_ptr_array_add(label, "own");
    g_ptr_array_add(label, "0");
    const struct job_query queries[] = {
        {.state = "cancelled", .labels = none},
        {.state = "cancelled", .batch = "all", .labels = none},
        {.queue = "rare", .labels = label},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(queries); i++) {
        walk->query = queries[i];
        walk->query.project = DEFAULT_PROJECT;
        walk->query.most_jobs = 100;
        list_all(walk);
        assert_string_equal(walk->found->str, "0 ");
        assert_int_equal(walk->calls, 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_listing_is_a_plain_scan_through_retries_expiry_and_weeding),
        cmocka_unit_test(a_rare_job_is_found_without_reading_the_others),
    };
    return cmocka_run_group_tests(tests, open_walk, close_walk);
}
