/* Seeded walks through the scripts, on real Redis, beside a model of what each job should be. */
#include "lib/base/array.h"
#include "state/admission.h"
#include "state/attempts.h"
#include "state/keeping.h"
#include "state/lookup.h"
#include "state/steering.h"
#include "tests/unit/expect.h"

#define JOBS 24
#define STEPS 2500
#define MAX_LOSSES 3
#define GATE_LIMIT 2

static const struct size whole = {4000, 4 * GIB, 8 * GIB, RUNTIME_BIT(RUNTIME_NAMESPACE)};

struct modelled {
    struct submission submission;
    bool is_in;
    enum job_state state;
    bool is_cancelled;
    int64_t attempt, losses;
    char token[64], stale_token[64];
};

struct walk {
    struct event_base *base;
    struct settings settings;
    struct state *state;
    GRand *random;
    struct modelled jobs[JOBS];
    struct modelled *job; /* the one that this step is about */
    int64_t offset;
    char run[80];
    struct claim_request claim;
    size_t claimed;
    GBytes *order;
    bool is_answered;
    void (*check)(struct walk *walk, const struct redis_reply *reply);
};

#include "tests/unit/walk.h"

static int pick(struct walk *walk, int count)
{
    return g_rand_int_range(walk->random, 0, count);
}

static void check_offset(struct walk *walk, const struct redis_reply *reply)
{
    assert_int_equal(state_admit_read(reply).offset, walk->offset);
}

/* Now and then from the wrong offset, which must change nothing. */
static void admit(struct walk *walk)
{
    bool is_next = pick(walk, 4) > 0;
    struct partition_position position = {
        DEFAULT_PROJECT, "topic", {"q0", PRIORITY_NORMAL}, 0, walk->offset + !is_next};
    struct arrival arrival = {position.offset, 0, "all", NULL, walk->job->submission};
    state_admit(walk->state, &position, JOBS, &arrival, 1, on_reply, walk);
    walk->offset += is_next;
    walk->job->is_in |= is_next;
    await(walk, check_offset);
}

static bool fits(struct size size, struct size room)
{
    return size.cpu_millis <= room.cpu_millis && size.memory_bytes <= room.memory_bytes;
}

static struct modelled *job_of(struct walk *walk, struct claim claim)
{
    return &walk->jobs[g_ascii_strtoll(claim.attempt.id, NULL, 10)];
}

static int count_inside_gate(const struct walk *walk)
{
    int count = 0;
    for (size_t i = 0; i < JOBS; i++) {
        count += walk->jobs[i].state == JOB_RUNNING && walk->jobs[i].submission.concurrency.key;
    }
    return count;
}

static void check_claims(struct walk *walk, const struct redis_reply *reply)
{
    struct size room = walk->claim.room;
    reply = state_claim_reply(reply).claims;
    walk->claimed = redis_count(reply);
    for (size_t i = 0; i < walk->claimed; i++) {
        struct claim claim = state_claim_read(redis_at(reply, i));
        struct modelled *job = job_of(walk, claim);
        assert_true(job->is_in && job->state == JOB_QUEUED && fits(job->submission.size, room));
        assert_int_equal(claim.number, ++job->attempt);
        assert_bytes_equal(job->submission.document, claim.document, claim.document_size);
        job->state = JOB_RUNNING;
        assert_true(count_inside_gate(walk) <= GATE_LIMIT);
        g_strlcpy(job->token, claim.attempt.token, sizeof job->token);
        room.cpu_millis -= job->submission.size.cpu_millis;
        room.memory_bytes -= job->submission.size.memory_bytes;
    }
}

static void check_same_claims(struct walk *walk, const struct redis_reply *reply)
{
    reply = state_claim_reply(reply).claims;
    assert_int_equal(redis_count(reply), walk->claimed);
    for (size_t i = 0; i < walk->claimed; i++) {
        struct claim claim = state_claim_read(redis_at(reply, i));
        assert_string_equal(claim.attempt.token, job_of(walk, claim)->token);
    }
}

static void claim(struct walk *walk)
{
    walk->claim.token = id_new_secret();
    walk->claim.room =
        (struct size){1000L * pick(walk, 5), GIB * pick(walk, 5), whole.disk_bytes, whole.runtimes};
    state_claim(walk->state, &walk->claim, on_reply, walk);
    await(walk, check_claims);
    state_claim(walk->state, &walk->claim, on_reply, walk);
    await(walk, check_same_claims);
}

static void model_ending(struct modelled *job, const struct ending *ending)
{
    job->state = JOB_QUEUED;
    job->attempt -= ending->verdict == VERDICT_UNSTARTED;
    job->losses += ending->verdict == VERDICT_LOST;
    if (job->is_cancelled) {
        job->state = JOB_CANCELLED;
    } else if (ending->verdict == VERDICT_FINISHED && ending->pause_ms < 0) {
        job->state = ending->reason == REASON_NONE ? JOB_SUCCEEDED : JOB_FAILED;
    } else if (job->losses == MAX_LOSSES) {
        job->state = JOB_FAILED;
    }
    g_strlcpy(job->stale_token, job->token, sizeof job->stale_token);
}

/* With the holder's token or an old one, and always twice. */
static void end(struct walk *walk)
{
    static const enum verdict verdicts[] = {VERDICT_FINISHED, VERDICT_LOST, VERDICT_LOST,
                                            VERDICT_RETURNED, VERDICT_UNSTARTED};
    struct modelled *job = walk->job;
    bool is_holder = job->state == JOB_RUNNING && pick(walk, 3) > 0;
    struct ending ending = {
        {DEFAULT_PROJECT, job->submission.id, is_holder ? job->token : job->stale_token},
        verdicts[pick(walk, ARRAY_LENGTH(verdicts))],
        false,
        -1,
        "a test",
        .reason = pick(walk, 2) ? REASON_NONE : REASON_EXIT};
    ending.pause_ms = ending.reason == REASON_EXIT && pick(walk, 2) ? 0 : -1;
    state_finish(walk->state, (struct ending[]){ending, ending}, 2, on_reply, walk);
    await(walk, NULL);
    if (is_holder) {
        model_ending(job, &ending);
    }
}

static void note_order(struct walk *walk, const struct redis_reply *reply)
{
    struct preparation preparation;
    preparation_read(redis_at(reply, 0), "job", "", &preparation, &(struct error){0});
    walk->order = preparation.message;
}

/* Now and then; and always twice, as the order also comes through Kafka. */
static void cancel(struct walk *walk)
{
    struct modelled *job = walk->job;
    if (pick(walk, 8) > 0) {
        return;
    }
    state_prepare(walk->state, DEFAULT_PROJECT, INTERVENTION_CANCEL, false, 0, &job->submission.id,
                  1, on_reply, walk);
    await(walk, note_order);
    g_autoptr(GBytes) order = g_steal_pointer(&walk->order);
    assert_int_equal(order != NULL,
                     job->is_in && !job_state_is_final(job->state) && !job->is_cancelled);
    if (order) {
        state_cancel(walk->state, DEFAULT_PROJECT, (GBytes *[]){order, order}, 2, on_reply, walk);
        await(walk, NULL);
        job->is_cancelled = true;
        job->state = job->state == JOB_RUNNING ? JOB_RUNNING : JOB_CANCELLED;
    }
}

static void retry_by_hand(struct walk *walk)
{
    struct modelled *job = walk->job;
    if ((job->state == JOB_FAILED || job->state == JOB_CANCELLED) && pick(walk, 8) == 0) {
        job->submission.generation++;
        state_admit_directly(walk->state,
                             (struct submissions){DEFAULT_PROJECT, NULL, &job->submission, 1},
                             on_reply, walk);
        await(walk, NULL);
        job->state = JOB_QUEUED;
        job->is_cancelled = false;
        job->losses = 0;
    }
}

static void check_queues(struct walk *walk, const struct redis_reply *reply)
{
    json_auto_t *queues = overview_queues(reply);
    json_int_t surplus[] = {[JOB_QUEUED] = 0, [JOB_RUNNING] = 0};
    for (size_t i = 0; i < json_array_size(queues); i++) {
        surplus[JOB_QUEUED] +=
            json_integer_value(json_object_get(json_array_get(queues, i), "waiting"));
        surplus[JOB_RUNNING] +=
            json_integer_value(json_object_get(json_array_get(queues, i), "running"));
    }
    for (size_t i = 0; i < JOBS; i++) {
        if (walk->jobs[i].is_in && !job_state_is_final(walk->jobs[i].state)) {
            surplus[walk->jobs[i].state]--;
        }
    }
    assert_true(surplus[JOB_QUEUED] == 0 && surplus[JOB_RUNNING] == 0);
}

static void check_job(struct walk *walk, const struct redis_reply *reply)
{
    CLEANUP(stored_job_clear) struct stored_job stored = {0};
    assert_int_equal(stored_job_read(&stored, reply, "", &(struct error){0}), walk->job->is_in);
    assert_int_equal(stored.result.summary.state, walk->job->state);
    assert_int_equal(stored.result.summary.attempt, walk->job->attempt);
}

static void check_batch(struct walk *walk, const struct redis_reply *reply)
{
    struct batch stored = {0};
    struct batch modelled = {0};
    state_batch_read(reply, "all", &stored, &(struct error){0});
    for (size_t i = 0; i < JOBS; i++) {
        modelled.counts[walk->jobs[i].state] += walk->jobs[i].is_in;
    }
    assert_memory_equal(stored.counts, modelled.counts, sizeof stored.counts);
}

static void note_run(struct walk *walk, const struct redis_reply *reply)
{
    g_strlcpy(walk->run, state_upkeep_read(reply).run, sizeof walk->run);
    walk->claim.run = walk->run;
}

static void make_job(struct walk *walk, int number)
{
    g_autofree char *id = g_strdup_printf("%d", number);
    json_auto_t *document =
        json_pack("{ss ss ss+ s{si sI}}", "id", id, "command", "true", "queue", "q",
                  pick(walk, 2) ? "0" : "1", "limits", "cpu", 1 + pick(walk, 2), "memory",
                  (json_int_t)GIB << pick(walk, 3));
    json_object_set_new(document, "priority", json_string(priority_names[pick(walk, 3)]));
    if (pick(walk, 2)) {
        json_object_set_new(document, "concurrency",
                            json_pack("{ss si}", "key", "k", "limit", GATE_LIMIT));
    }
    struct error err;
    CLEANUP(job_drop) struct job *job = job_read(document, TYPING_STRICT, &err);
    assert_ok(job &&
              submission_init(&walk->jobs[number].submission, job, &(struct project){0}, &err));
}

static void empty_database(struct walk *walk)
{
    struct error err;
    struct redis *redis = redis_new(walk->base, &walk->settings.redis, &err);
    assert_ok(redis);
    struct redis_words *words = redis_words();
    redis_add_text(words, "FLUSHDB");
    redis_send(redis, words, on_reply, walk);
    await(walk, NULL);
    redis_free(redis);
}

static void take_walk(struct event_base *base, const char *url, guint32 seed)
{
    static void (*const steps[])(struct walk *) = {admit, claim,  end,          end,
                                                   end,   cancel, retry_by_hand};
    struct walk walk = {base,
                        {.retention_ms = HOUR_MS, .parked_bytes = GIB, .redis = {.url = url}},
                        .random = g_rand_new_with_seed(seed),
                        .claim = {id_new(), .lease_ms = HOUR_MS, .most_jobs = 4, .whole = whole}};
    empty_database(&walk);
    walk.state = state_new(base, &walk.settings, &(struct error){0});
    state_found_first(walk.state, "fleet", on_reply, &walk);
    await(&walk, NULL);
    state_upkeep(walk.state, &(struct announcement){"worker", "{}", whole, "digest"}, on_reply,
                 &walk);
    await(&walk, note_run);
    for (int number = 0; number < JOBS; number++) {
        make_job(&walk, number);
    }
    for (int step = 0; step < STEPS; step++) {
        walk.job = &walk.jobs[pick(&walk, JOBS)];
        steps[pick(&walk, ARRAY_LENGTH(steps))](&walk);
        state_job(walk.state, DEFAULT_PROJECT, walk.job->submission.id, on_reply, &walk);
        await(&walk, check_job);
        state_batch(walk.state, DEFAULT_PROJECT, "all", on_reply, &walk);
        await(&walk, check_batch);
        state_overview(walk.state, DEFAULT_PROJECT, on_reply, &walk);
        await(&walk, check_queues);
    }
    int ended = 0;
    for (int number = 0; number < JOBS; number++) {
        ended += job_state_is_final(walk.jobs[number].state);
        submission_clear(&walk.jobs[number].submission);
    }
    assert_true(ended > JOBS / 2);
    state_free(walk.state);
    g_rand_free(walk.random);
}

TEST(jobs_and_batches_follow_the_model_through_repeats_and_stale_tokens)
{
    const char *shared = g_getenv("MAYFLY_TEST_REDIS_URL");
    assert_non_null(shared);
    g_autofree char *url = g_strdup_printf("%.*s/1", (int)(strrchr(shared, '/') - shared), shared);
    struct event_base *base = event_base_new();
    for (guint32 seed = 1; seed <= 5; seed++) {
        take_walk(base, url, seed);
    }
    event_base_free(base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_and_batches_follow_the_model_through_repeats_and_stale_tokens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
