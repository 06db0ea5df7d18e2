/*
 * Seeded walks of made-up pipelines through the scripts, on real Redis, beside a model.
 * PIPELINE_SEEDS="FIRST LAST" takes other walks.
 */
#include "lib/base/embed.h"
#include "schemas/part.h"
#include "state/attempts.h"
#include "state/pipelines.h"
#include "state/steering.h"
#include "tests/unit/expect.h"
#include "tests/unit/pipeline_model.h"

#define SEEDS 40
#define STRAY_SEED 93 /* a rollback leaves ready jobs that a later cancel does not know of */
#define MOST_MOVES 3000
#define MOST_RETRIES 2

/* An attempt, as its worker remembers it. */
struct held {
    struct reclaim reclaim;
    struct ending ending;
    struct model_job *job;
    int index;
    bool has_ended;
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

    guint32 seed;
    struct model model;
    struct submission pipeline;
    GArray *topic;     /* the generation of each message */
    int64_t offset;    /* the next to admit */
    GPtrArray *held;   /* the attempts that had not ended when the copy was made, and later ones */
    GPtrArray *orders; /* the cancels since then */
    GBytes *order;
    json_t *shown; /* the pipeline, as users see it */
    bool has_rolled_back;
};

#include "tests/unit/walk.h"

#include "tests/unit/redis_rig.h"

#define EXPECT(walk, condition) expect(walk, condition, #condition)

static void expect(const struct walk *walk, bool holds, const char *what)
{
    if (!holds) {
        json_dumpf(walk->shown, stderr, JSON_COMPACT);
        fail_msg("seed %u, generation %d: %s", walk->seed, (int)walk->pipeline.generation, what);
    }
}

static void held_free(void *pointer)
{
    struct held *held = pointer;
    submission_clear(&held->reclaim.job);
    g_free((char *)held->ending.attempt.token);
    g_free((char *)held->reclaim.claim.document);
    g_bytes_unref(held->ending.outcome);
    g_free(held);
}

static void note_timer(struct walk *walk, const struct redis_reply *reply)
{
    walk->has_chores = redis_number(reply) > 0;
}

/* Does all that scripts have left for later. */
static void catch_up(struct walk *walk)
{
    do {
        rig_upkeep(walk);
        COMMAND(walk, note_timer, "EXISTS", "mf:timers");
    } while (walk->has_chores);
}

static void note_offset(struct walk *walk, const struct redis_reply *reply)
{
    walk->offset = state_admit_read(reply).offset;
}

/* Gives Redis the messages that it lacks, for as long as it takes them. */
static void admit(struct walk *walk)
{
    for (int64_t before = -1; walk->offset != before;) {
        before = walk->offset;
        struct partition_position position = {
            DEFAULT_PROJECT, "topic", {"default", PRIORITY_NORMAL}, 0, before};
        struct arrival arrival = {before, .job = walk->pipeline};
        bool has_more = before < walk->topic->len;
        arrival.job.generation = has_more ? g_array_index(walk->topic, int64_t, before) : 0;
        state_admit(walk->state, &position, INT32_MAX, &arrival, has_more, on_reply, walk);
        await(walk, note_offset);
    }
}

static void produce(struct walk *walk)
{
    g_array_append_val(walk->topic, walk->pipeline.generation);
    admit(walk);
}

static void check_start(struct walk *walk, const struct model_step *step, int index)
{
    const struct model *model = &walk->model;
    EXPECT(walk, !step->jobs[index].is_running && step->jobs[index].fate == FATE_OPEN);
    EXPECT(walk, step->running < step->parallel || walk->has_rolled_back);
    if (!model->is_cancelled) {
        EXPECT(walk, step->is_due && index < step->total && step->fates[index] == FATE_OPEN);
        EXPECT(walk,
               step->kind != FAN_OUT_STEP || model->steps[step->source].fates[index] != FATE_OPEN);
        return;
    }
    EXPECT(walk, step->always);
    for (int i = 0; !walk->has_rolled_back && i < model->count; i++) {
        bool is_partner = step->kind == FAN_OUT_STEP && i == step->source;
        for (int item = 0; step->needs[i] && item < MOST_ITEMS; item++) {
            EXPECT(walk, !model->steps[i].jobs[item].is_running || (is_partner && item != index));
        }
    }
}

static void take_claim(struct walk *walk, struct claim claim)
{
    struct error err;
    CLEANUP(part_clear) struct part part = {0};
    assert_ok(part_unpack(&part, claim.document, claim.document_size, &err));
    struct model_step *step = &walk->model.steps[part.step[1] - '0'];
    check_start(walk, step, (int)part.index);
    step->jobs[part.index].is_running = true;
    step->running++;

    struct held *held = g_new(struct held, 1);
    *held = (struct held){.job = &step->jobs[part.index], .index = (int)part.index};
    CLEANUP(job_drop) struct job *job = part_job(&part, NULL, &err);
    assert_ok(job);
    job->id = claim.attempt.id;
    assert_ok(submission_init_again(&held->reclaim.job, job, &claim.digest, &err));
    held->reclaim.job.generation = claim.generation;
    claim.attempt =
        (struct attempt){DEFAULT_PROJECT, held->reclaim.job.id, g_strdup(claim.attempt.token)};
    claim.document = g_memdup2(claim.document, claim.document_size);
    claim.template = "ba5e";
    g_bytes_unref(held->reclaim.job.document);
    held->reclaim.job.document = g_bytes_new(claim.document, claim.document_size);
    held->reclaim.claim = claim;
    held->ending = (struct ending){claim.attempt, .pause_ms = -1, .cause = "a test"};
    g_ptr_array_add(walk->held, held);
}

static void take_claims(struct walk *walk, const struct redis_reply *reply)
{
    reply = state_claim_reply(reply).claims;
    model_derive(&walk->model);
    for (size_t i = 0; i < redis_count(reply); i++) {
        take_claim(walk, state_claim_read(redis_at(reply, i)));
    }
}

static void claim(struct walk *walk)
{
    struct claim_request request = {id_new(),           walk->run, NULL,  id_new_secret(),  HOUR_MS,
                                    1 << pick(walk, 7), whole,     whole, .all_room = whole};
    state_claim(walk->state, &request, on_reply, walk);
    await(walk, take_claims);
}

static GBytes *outcome_with_files(int count)
{
    json_auto_t *outputs = json_array();
    json_auto_t *offsets = json_array();
    for (int i = 0; i < count; i++) {
        json_array_append_new(outputs, json_pack("{so}", "path", json_sprintf("f%d", i)));
        json_array_append_new(offsets, json_integer(i));
    }
    json_auto_t *outcome = json_pack("{sO sO}", "outputs", outputs, "offsets", offsets);
    return document_to_msgpack(outcome);
}

/* Decides how an attempt ends. One in ten each fails, is tried again, and is lost. */
static void decide(struct walk *walk, struct held *held)
{
    struct model_job *job = held->job;
    struct ending *ending = &held->ending;
    int luck = pick(walk, held->index < 8 ? 10 : 200);
    bool is_lost = luck == 2 && job->losses++ < 2;
    ending->verdict = is_lost ? VERDICT_LOST : VERDICT_FINISHED;
    ending->reason = luck < 2 ? REASON_EXIT : REASON_NONE;
    ending->pause_ms = luck == 1 ? 0 : -1;
    ending->was_cancelled = job->is_cancelled;
    job->fate = job->is_cancelled      ? FATE_CANCELLED
                : is_lost || luck == 1 ? FATE_OPEN
                : luck == 0            ? FATE_FAILED
                                       : FATE_SUCCEEDED;
    ending->outcome =
        outcome_with_files(job->fate == FATE_SUCCEEDED ? model_files(held->index) : 0);
    job->is_running = false;
    held->has_ended = true;
}

static void end_some(struct walk *walk)
{
    g_autoptr(GArray) endings = g_array_new(false, false, sizeof(struct ending));
    for (guint i = 0; i < walk->held->len; i++) {
        struct held *held = walk->held->pdata[i];
        if (held->has_ended || pick(walk, 2)) {
            continue;
        }
        decide(walk, held);
        g_array_append_val(endings, held->ending);
        if (held->ending.verdict == VERDICT_LOST) {
            g_autofree char *name = g_strconcat(DEFAULT_PROJECT ":", held->ending.attempt.id, NULL);
            COMMAND(walk, NULL, "ZADD", "mf:leases", "XX", "0", name);
            rig_upkeep(walk);
        }
    }
    state_finish(walk->state, (void *)endings->data, endings->len, on_reply, walk);
    await(walk, NULL);
}

static void note_order(struct walk *walk, const struct redis_reply *reply)
{
    struct preparation preparation;
    preparation_read(redis_at(reply, 0), "", "", &preparation, &(struct error){0});
    walk->order = preparation.message;
}

/* False if there was nothing to cancel. */
static bool cancel(struct walk *walk, char *id)
{
    state_prepare(walk->state, DEFAULT_PROJECT, INTERVENTION_CANCEL, !job_id_is_part(id), 0, &id, 1,
                  on_reply, walk);
    await(walk, note_order);
    if (walk->order) {
        g_ptr_array_add(walk->orders, walk->order);
        state_cancel(walk->state, DEFAULT_PROJECT, &walk->order, 1, on_reply, walk);
        await(walk, NULL);
    }
    return walk->order != NULL;
}

static void cancel_job(struct walk *walk)
{
    int number = pick(walk, walk->model.count);
    struct model_step *step = &walk->model.steps[number];
    int index = step->kind == FAN_OUT_NONE ? 0 : pick(walk, 4);
    g_autofree char *id = step->kind == FAN_OUT_NONE ? g_strdup_printf("p~s%d", number)
                                                     : g_strdup_printf("p~s%d~%d", number, index);
    struct model_job *job = &step->jobs[index];
    if (cancel(walk, id)) {
        EXPECT(walk, job->fate == FATE_OPEN);
        job->is_cancelled = true;
        job->fate = job->is_running ? FATE_OPEN : FATE_CANCELLED;
    }
}

static void cancel_pipeline(struct walk *walk)
{
    if (!cancel(walk, "p")) {
        return;
    }
    catch_up(walk);
    struct model *model = &walk->model;
    model->is_cancelled = true;
    for (struct model_step *step = model->steps; step < model->steps + model->count; step++) {
        for (int i = 0; !step->always && i < MOST_ITEMS; i++) {
            step->jobs[i].is_cancelled |= step->jobs[i].is_running;
        }
    }
}

static void make_copy(struct walk *walk)
{
    rig_copy(walk);
    g_ptr_array_set_size(walk->orders, 0);
    for (guint i = walk->held->len; i-- > 0;) {
        if (((struct held *)walk->held->pdata[i])->has_ended) {
            g_ptr_array_remove_index_fast(walk->held, i);
        }
    }
}

/* Attempts come again in any order, as from many workers, and Kafka's messages at any moment. */
static void roll_back(struct walk *walk)
{
    rig_roll_back(walk);
    rig_upkeep(walk);
    COMMAND(walk, NULL, "SET", "mf:catalog-run", walk->run);
    COMMAND(walk, NULL, "PEXPIRE", "mf:settling", "600000");
    walk->has_rolled_back = true;
    void **all = walk->held->pdata;
    for (guint left = walk->held->len; left > 0; left--) {
        if (pick(walk, (int)walk->held->len) == 0) {
            admit(walk);
        }
        int chosen = pick(walk, (int)left);
        struct held *held = all[chosen];
        all[chosen] = all[left - 1];
        all[left - 1] = held;
        state_rejoin(walk->state, &held->reclaim, 1, HOUR_MS, on_reply, walk);
        await(walk, NULL);
        state_finish(walk->state, &held->ending, held->has_ended, on_reply, walk);
        await(walk, NULL);
    }
    state_cancel(walk->state, DEFAULT_PROJECT, (void *)walk->orders->pdata, walk->orders->len,
                 on_reply, walk);
    await(walk, NULL);
    COMMAND(walk, NULL, "DEL", "mf:settling");
    admit(walk);
    catch_up(walk);
}

static void note_pipeline(struct walk *walk, const struct redis_reply *reply)
{
    CLEANUP(stored_job_clear) struct stored_job stored = {0};
    struct error err;
    assert_ok(stored_job_read(&stored, redis_at(reply, 0), "p", &err));
    json_decref(walk->shown);
    walk->shown = stored_pipeline_write(&stored, redis_text(redis_at(reply, 1)), false);
}

static bool says(const json_t *object, const char *name, const char *text)
{
    return g_strcmp0(json_string_value(json_object_get(object, name)), text) == 0;
}

static bool is_flowing(struct walk *walk)
{
    state_pipeline(walk->state, DEFAULT_PROJECT, "p", on_reply, walk);
    await(walk, note_pipeline);
    return says(walk->shown, "state", "running");
}

static json_int_t count_of(const json_t *shown, const char *state)
{
    return json_integer_value(json_object_get(json_object_get(shown, "counts"), state));
}

static void check_step(struct walk *walk, const struct model_step *step, const json_t *shown)
{
    const int *counts = step->counts;
    int failed = counts[FATE_FAILED] + counts[FATE_BLOCKED];
    const char *state = failed || step->is_skipped ? "failed"
                        : counts[FATE_CANCELLED]   ? "cancelled"
                                                   : "succeeded";
    if (walk->model.is_cancelled) {
        bool has_succeeded = step->is_over && g_str_equal(state, "succeeded");
        EXPECT(walk, step->runs_again || has_succeeded || !says(shown, "state", "succeeded"));
        EXPECT(walk, !step->always || step->kind != FAN_OUT_NONE || step->jobs->fate != FATE_OPEN);
        return;
    }
    EXPECT(walk, step->is_over && says(shown, "state", state));
    EXPECT(walk, count_of(shown, "succeeded") == counts[FATE_SUCCEEDED]);
    EXPECT(walk, count_of(shown, "failed") == failed);
    EXPECT(walk, count_of(shown, "cancelled") == counts[FATE_CANCELLED]);
}

static void check_end(struct walk *walk)
{
    struct model *model = &walk->model;
    model_derive(model);
    bool has_failed = false;
    for (int i = 0; i < model->count; i++) {
        g_autofree char *name = g_strdup_printf("s%d", i);
        check_step(walk, &model->steps[i],
                   json_object_get(json_object_get(walk->shown, "steps"), name));
        has_failed |= model->steps[i].blocks;
    }
    EXPECT(walk, says(walk->shown, "state",
                      model->is_cancelled ? "cancelled"
                      : has_failed        ? "failed"
                                          : "succeeded"));
    const char *message = json_string_value(json_object_get(walk->shown, "message")) ?: "";
    EXPECT(walk, g_str_has_prefix(message, "step \"s") == (has_failed && !model->is_cancelled));
}

static bool has_running(const struct walk *walk)
{
    for (guint i = 0; i < walk->held->len; i++) {
        if (!((struct held *)walk->held->pdata[i])->has_ended) {
            return true;
        }
    }
    return false;
}

static void run_to_its_end(struct walk *walk)
{
    static const struct {
        void (*make)(struct walk *walk);
        int weight;
    } moves[] = {{claim, 40},     {end_some, 40},       {rig_upkeep, 4}, {produce, 3},
                 {cancel_job, 4}, {cancel_pipeline, 2}, {make_copy, 4},  {roll_back, 3}};
    for (int count = 0; is_flowing(walk); count++) {
        EXPECT(walk, count < MOST_MOVES);
        size_t move = 0;
        for (int luck = pick(walk, 100); luck >= moves[move].weight; move++) {
            luck -= moves[move].weight;
        }
        /* Every other walk is spared, and so is held to `parallel` throughout. */
        if (moves[move].make != roll_back || walk->seed % 2) {
            moves[move].make(walk);
        }
    }
    /* A cancelled pipeline does not wait for jobs that Redis forgot it had released. */
    while (walk->has_rolled_back && walk->model.is_cancelled && has_running(walk)) {
        end_some(walk);
    }
    EXPECT(walk, !has_running(walk));
    claim(walk);
    EXPECT(walk, !has_running(walk));
    check_end(walk);
}

static void check_none(struct walk *walk, const struct redis_reply *reply)
{
    expect(walk, redis_count(reply) == 0, redis_text(redis_at(reply, 0)));
}

EMBED_TEXT(find_leftovers, "tests/unit/leftovers.lua");

static struct walk *walk_new(void)
{
    struct walk *walk = g_new0(struct walk, 1);
    rig_open(walk, 11);
    walk->topic = g_array_new(false, false, sizeof(int64_t));
    walk->held = g_ptr_array_new_with_free_func(held_free);
    walk->orders = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    return walk;
}

static void walk_free(struct walk *walk)
{
    rig_close(walk);
    g_array_unref(walk->topic);
    g_ptr_array_unref(walk->held);
    g_ptr_array_unref(walk->orders);
    json_decref(walk->shown);
    g_free(walk);
}

/* Consumes the document. */
static void begin(struct walk *walk, json_t *document)
{
    struct error err;
    CLEANUP(pipeline_drop) struct pipeline *pipeline = pipeline_read(document, TYPING_STRICT, &err);
    json_decref(document);
    assert_ok(pipeline && submission_init_pipeline(&walk->pipeline, pipeline, &(struct project){0},
                                                   NULL, &err));
    walk->offset = 0;
    walk->has_rolled_back = false;
    g_array_set_size(walk->topic, 0);
    g_ptr_array_set_size(walk->held, 0);
    g_ptr_array_set_size(walk->orders, 0);
}

static void check_nothing_is_left(struct walk *walk)
{
    catch_up(walk);
    COMMAND(walk, check_none, "EVAL", find_leftovers, "0");
    submission_clear(&walk->pipeline);
}

static void take_walk(struct walk *walk)
{
    rig_reset(walk, walk->seed);
    begin(walk, model_draw(&walk->model, walk->random));
    do {
        produce(walk);
        run_to_its_end(walk);
        model_retry(&walk->model);
    } while (!says(walk->shown, "state", "succeeded") &&
             walk->pipeline.generation++ < MOST_RETRIES);
    check_nothing_is_left(walk);
}

TEST(pipelines_follow_the_model_through_failures_cancels_retries_and_rollbacks)
{
    struct walk *walk = walk_new();
    char *rest;
    guint64 first = g_ascii_strtoull(g_getenv("PIPELINE_SEEDS") ?: "1", &rest, 10);
    guint64 last = g_ascii_strtoull(rest, NULL, 10) ?: SEEDS;
    for (walk->seed = (guint32)first; walk->seed <= last; walk->seed++) {
        take_walk(walk);
    }
    walk->seed = STRAY_SEED;
    take_walk(walk);
    walk_free(walk);
}

TEST(a_retry_that_is_cancelled_before_it_starts_lets_go_of_the_jobs)
{
    struct walk *walk = walk_new();
    rig_reset(walk, 1);
    json_t *items = json_array();
    while (json_array_size(items) < MOST_ITEMS) {
        json_array_append_new(items, json_string("x"));
    }
    begin(walk, json_pack("{ss s{s{ss so}}}", "id", "p", "steps", "s0", "command", "true",
                          "for_each", items));
    produce(walk);
    catch_up(walk);
    assert_true(cancel(walk, "p"));
    while (is_flowing(walk)) {
        rig_upkeep(walk);
    }
    walk->pipeline.generation++;
    state_confirm(walk->state, (struct submissions){DEFAULT_PROJECT, NULL, &walk->pipeline, 1},
                  on_reply, walk);
    await(walk, NULL);
    catch_up(walk);
    assert_true(cancel(walk, "p"));
    produce(walk);
    check_nothing_is_left(walk);
    walk_free(walk);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pipelines_follow_the_model_through_failures_cancels_retries_and_rollbacks),
        cmocka_unit_test(a_retry_that_is_cancelled_before_it_starts_lets_go_of_the_jobs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
