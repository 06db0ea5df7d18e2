/*
 * Jobs go through every script in full calls, as when Redis is what limits a fleet. All must come
 * out. What they cost Redis is printed, not judged.
 */
#include "state/lookup.h"
#include "state/outbox.h"
#include "state/scripts.h"
#include "tests/unit/expect.h"

#define ROUNDS 100
#define PER_ROUND 192
#define PER_ADMISSION 64
#define PER_CLAIM 32

struct walk {
    struct event_base *base;
    struct settings settings;
    struct state *state;
    struct redis *redis;
    GRand *random;
    char run[80];
    bool has_chores, is_answered;
    void (*check)(struct walk *walk, const struct redis_reply *reply);

    struct submission jobs[PER_ROUND];
    struct ending endings[PER_CLAIM];
    GStringChunk *texts;
    int64_t offset;
    struct receipt receipt;
    size_t events;
    double cpu_s;
};

#include "tests/unit/walk.h"

#include "tests/unit/redis_rig.h"

static struct submissions all_of(struct walk *walk)
{
    return (struct submissions){DEFAULT_PROJECT, "all", walk->jobs, PER_ROUND};
}

static void note_reserved(struct walk *walk, const struct redis_reply *reply)
{
    struct error err;
    assert_ok(state_reserve_read(reply, all_of(walk), &(size_t){0}, &err));
}

static void submit(struct walk *walk)
{
    for (size_t i = 0; i < PER_ROUND; i++) {
        json_auto_t *document = json_pack("{ss s[s]}", "id", id_new().text, "command", "/bin/true");
        struct error err;
        CLEANUP(job_drop) struct job *job = job_read(document, TYPING_STRICT, &err);
        assert_ok(job && submission_init(&walk->jobs[i], job, &(struct project){0}, &err));
        walk->jobs[i].has_new_id = true;
    }
    state_reserve(walk->state, all_of(walk), on_reply, walk);
    await(walk, note_reserved);
    state_confirm(walk->state, all_of(walk), on_reply, walk);
    await(walk, NULL);
}

static void admit(struct walk *walk, const struct submission *jobs)
{
    struct partition_position position = {
        DEFAULT_PROJECT, "jobs", {.queue = "default"}, .offset = walk->offset};
    struct arrival arrivals[PER_ADMISSION];
    for (size_t i = 0; i < PER_ADMISSION; i++) {
        arrivals[i] = (struct arrival){walk->offset++, jobs[i].accepted_ms, "all", .job = jobs[i]};
    }
    state_admit(walk->state, &position, PER_ROUND, arrivals, PER_ADMISSION, on_reply, walk);
    await(walk, NULL);
}

static void note_claims(struct walk *walk, const struct redis_reply *reply)
{
    reply = state_claim_reply(reply).claims;
    assert_int_equal(redis_count(reply), PER_CLAIM);
    for (size_t i = 0; i < PER_CLAIM; i++) {
        struct attempt attempt = state_claim_read(redis_at(reply, i)).attempt;
        walk->endings[i].attempt =
            (struct attempt){DEFAULT_PROJECT, g_string_chunk_insert(walk->texts, attempt.id),
                             g_string_chunk_insert(walk->texts, attempt.token)};
    }
}

static void run_some(struct walk *walk, GBytes *outcome)
{
    struct claim_request request = {{"worker"}, walk->run, NULL,          id_new_secret(),  HOUR_MS,
                                    PER_CLAIM,  whole,     .room = whole, .all_room = whole};
    for (size_t i = 0; i < PER_CLAIM; i++) {
        walk->endings[i] =
            (struct ending){.reason = REASON_NONE, .pause_ms = -1, .outcome = outcome};
    }
    state_claim(walk->state, &request, on_reply, walk);
    await(walk, note_claims);
    state_finish(walk->state, walk->endings, PER_CLAIM, on_reply, walk);
    await(walk, NULL);
}

static void note_events(struct walk *walk, const struct redis_reply *reply)
{
    walk->events += redis_count(state_outbox_read(reply, &walk->receipt));
}

static void run_round(struct walk *walk, GBytes *outcome)
{
    submit(walk);
    for (size_t first = 0; first < PER_ROUND; first += PER_ADMISSION) {
        admit(walk, &walk->jobs[first]);
    }
    for (size_t done = 0; done < PER_ROUND; done += PER_CLAIM) {
        run_some(walk, outcome);
    }
    state_outbox_take(walk->state, "dispatcher", &walk->receipt, on_reply, walk);
    await(walk, note_events);
    for (size_t i = 0; i < PER_ROUND; i++) {
        submission_clear(&walk->jobs[i]);
    }
}

static void add_cpu(struct walk *walk, const struct redis_reply *reply)
{
    for (const char *const *name = (const char *[]){"used_cpu_sys:", "used_cpu_user:", NULL}; *name;
         name++) {
        walk->cpu_s += g_ascii_strtod(strstr(redis_text(reply), *name) + strlen(*name), NULL);
    }
}

static void check_batch(G_GNUC_UNUSED struct walk *walk, const struct redis_reply *reply)
{
    struct batch batch;
    struct error err;
    assert_ok(state_batch_read(reply, "all", &batch, &err));
    assert_int_equal(batch.total, ROUNDS * PER_ROUND);
    assert_int_equal(batch.state, JOB_SUCCEEDED);
}

static void thousands_of_jobs_succeed_and_each_has_an_event(G_GNUC_UNUSED void **state)
{
    g_autofree struct walk *walk = g_new0(struct walk, 1);
    g_autoptr(GStringChunk) texts = walk->texts = g_string_chunk_new(4096);
    g_autoptr(GBytes) outcome = outcome_pack(&(struct outcome){.usage = {1, 1, MIB}});
    rig_open(walk, 9);
    walk->settings.kafka.brokers = "there are events";
    rig_reset(walk, 1);
    COMMAND(walk, add_cpu, "INFO", "cpu");
    walk->cpu_s = -walk->cpu_s;
    for (int round = 0; round < ROUNDS; round++) {
        run_round(walk, outcome);
    }
    COMMAND(walk, add_cpu, "INFO", "cpu");
    print_message("%.0f us of Redis for each job\n", walk->cpu_s * 1e6 / (ROUNDS * PER_ROUND));
    assert_int_equal(walk->events, ROUNDS * PER_ROUND);
    state_batch(walk->state, DEFAULT_PROJECT, "all", on_reply, walk);
    await(walk, check_batch);
    COMMAND(walk, NULL, "FLUSHDB");
    rig_close(walk);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(thousands_of_jobs_succeed_and_each_has_an_event),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
