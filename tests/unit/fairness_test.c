/* Seeded walks of several projects' jobs through claims, on real Redis: quotas and fair turns. */
#include "lib/base/cleanup.h"
#include "state/catalog_parts.h"
#include "tests/unit/expect.h"

#define PROJECTS 4
#define STEPS 400

struct tenant {
    char name[2];
    int most_running, most_waiting;
    int waiting;
    GQueue running;    /* of "ID TOKEN" */
    int64_t last_turn; /* or when it came to have a job ready */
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

    struct tenant tenants[PROJECTS], *tenant;
    struct submissions some;
    int64_t clock, most_jobs;
    bool was_reserved;
    int refusals, claims;
};

#include "tests/unit/walk.h"

#include "tests/unit/redis_rig.h"

static void set_quotas(struct walk *walk)
{
    struct tenant *tenant = walk->tenant;
    tenant->most_running = pick(walk, 2) * pick(walk, 5);
    tenant->most_waiting = pick(walk, 2) * pick(walk, 8);
    char *text = g_strdup_printf("{\"quotas\": {\"running\": %d, \"waiting\": %d}}",
                                 tenant->most_running, tenant->most_waiting);
    g_autoptr(GBytes) json = g_bytes_new_take(text, strlen(text));
    catalog_apply(walk->state, (struct version){catalog_project_name(tenant->name), ++walk->clock},
                  json, on_reply, walk);
    await(walk, NULL);
}

static void check_reserved(struct walk *walk, const struct redis_reply *reply)
{
    const struct tenant *tenant = walk->tenant;

    walk->was_reserved = state_reserve_read(reply, walk->some, &(size_t){0}, &(struct error){0});
    assert_int_equal(walk->was_reserved,
                     tenant->most_waiting == 0 || tenant->waiting < tenant->most_waiting);
    walk->refusals += !walk->was_reserved;
}

static void submit(struct walk *walk)
{
    json_auto_t *document = json_pack("{ss ss ss}", "id", id_new().text, "command", "true",
                                      "priority", priority_names[pick(walk, 3)]);
    struct error err;
    CLEANUP(job_drop) struct job *job = job_read(document, TYPING_STRICT, &err);
    CLEANUP(submission_clear) struct submission submission = {0};
    assert_ok(job && submission_init(&submission, job, &(struct project){0}, &err));
    walk->some = (struct submissions){walk->tenant->name, NULL, &submission, 1};
    state_reserve(walk->state, walk->some, on_reply, walk);
    await(walk, check_reserved);
    if (walk->was_reserved) {
        state_admit_directly(walk->state, walk->some, on_reply, walk);
        await(walk, NULL);
        if (walk->tenant->waiting++ == 0) {
            walk->tenant->last_turn = ++walk->clock;
        }
    }
}

/* Of those that may start a job, the one that runs the fewest, and then has waited longest. */
static struct tenant *next_in_turn(struct walk *walk)
{
    struct tenant *best = NULL;
    for (struct tenant *each = walk->tenants; each < walk->tenants + PROJECTS; each++) {
        guint running = each->running.length;
        if (each->waiting > 0 && (each->most_running == 0 || (int)running < each->most_running) &&
            (!best || running < best->running.length ||
             (running == best->running.length && each->last_turn < best->last_turn))) {
            best = each;
        }
    }
    return best;
}

static void check_claims(struct walk *walk, const struct redis_reply *reply)
{
    reply = state_claim_reply(reply).claims;
    for (size_t i = 0; i < redis_count(reply); i++) {
        struct attempt attempt = state_claim_read(redis_at(reply, i)).attempt;
        struct tenant *due = next_in_turn(walk);
        assert_non_null(due);
        assert_string_equal(attempt.project, due->name);
        g_queue_push_tail(&due->running, g_strjoin(" ", attempt.id, attempt.token, NULL));
        due->waiting--;
        due->last_turn = ++walk->clock;
        walk->claims++;
    }
    assert_true((int64_t)redis_count(reply) == walk->most_jobs || !next_in_turn(walk));
}

static void claim(struct walk *walk)
{
    walk->most_jobs = 1 + pick(walk, 3);
    struct claim_request request = {id_new(),        walk->run, NULL,  id_new_secret(),  HOUR_MS,
                                    walk->most_jobs, whole,     whole, .all_room = whole};
    state_claim(walk->state, &request, on_reply, walk);
    await(walk, check_claims);
}

static void finish(struct walk *walk)
{
    g_autofree char *text = g_queue_pop_head(&walk->tenant->running);
    if (text) {
        g_auto(GStrv) words = g_strsplit(text, " ", 2);
        struct ending ending = {{walk->tenant->name, words[0], words[1]}, .pause_ms = -1};
        state_finish(walk->state, &ending, 1, on_reply, walk);
        await(walk, NULL);
    }
}

TEST(each_place_goes_to_the_neediest_project_within_its_quotas)
{
    static void (*const steps[])(struct walk *) = {submit, submit, submit, submit, submit,    claim,
                                                   claim,  finish, finish, finish, set_quotas};
    struct walk walk = {0};
    rig_open(&walk, 12);
    for (guint32 seed = 1; seed <= 5; seed++) {
        rig_reset(&walk, seed);
        for (int i = 0; i < PROJECTS; i++) {
            walk.tenant = &walk.tenants[i];
            *walk.tenant = (struct tenant){.name = {(char)('a' + i)}};
            set_quotas(&walk);
        }
        for (int step = 0; step < STEPS; step++) {
            walk.tenant = &walk.tenants[pick(&walk, PROJECTS)];
            steps[pick(&walk, G_N_ELEMENTS(steps))](&walk);
        }
        for (int i = 0; i < PROJECTS; i++) {
            g_queue_clear_full(&walk.tenants[i].running, g_free);
        }
    }
    assert_true(walk.refusals > 20 && walk.claims > STEPS);
    rig_close(&walk);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_place_goes_to_the_neediest_project_within_its_quotas),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
