#include "dispatcher/api/outcomes.h"

#include "lib/base/cleanup.h"
#include "lib/loop/alarm.h"
#include "state/lookup.h"

#define KEPT 8
#define LONG_FROM 64
#define IDLE_MS (10 * SECOND_MS)

/* Counted by reference, since it may be dropped while Redis is asked about it. */
struct kept {
    char *project, *id, *token;
    json_t *document;
    struct outcome outcome; /* borrows from that */
};

struct outcomes {
    GQueue kept; /* the latest first */
    struct alarm *expiry;
};

struct search {
    struct call *call;
    outcome_found *found;
    struct kept *kept; /* may be NULL */
};

static void clear_kept(void *pointer)
{
    struct kept *kept = pointer;
    g_free(kept->project);
    g_free(kept->id);
    g_free(kept->token);
    json_decref(kept->document);
}

static void release(void *kept)
{
    g_rc_box_release_full(kept, clear_kept);
}

static void forget_all(void *outcomes)
{
    g_queue_clear_full(&((struct outcomes *)outcomes)->kept, release);
}

struct outcomes *outcomes_new(struct event_base *base)
{
    struct outcomes *outcomes = g_new0(struct outcomes, 1);
    outcomes->expiry = alarm_new(base, forget_all, outcomes);
    return outcomes;
}

void outcomes_free(struct outcomes *outcomes)
{
    forget_all(outcomes);
    alarm_free(outcomes->expiry);
    g_free(outcomes);
}

static int compare_with_call(const void *kept, const void *call)
{
    const struct kept *its = kept;
    const struct call *wanted = call;
    return !g_str_equal(its->id, wanted->id) || !g_str_equal(its->project, wanted->project);
}

static void keep(const struct call *call, const struct stored_job *job)
{
    struct outcomes *outcomes = call->services->outcomes;
    struct kept *kept = g_rc_box_new(struct kept);
    *kept = (struct kept){g_strdup(call->project), g_strdup(call->id), g_strdup(job->result.token),
                          json_incref(job->outcome_document), job->result.outcome};
    g_queue_push_head(&outcomes->kept, kept);
    if (outcomes->kept.length > KEPT) {
        release(g_queue_pop_tail(&outcomes->kept));
    }
    alarm_set(outcomes->expiry, IDLE_MS);
}

static void on_job(void *context, const struct redis_reply *reply, const struct error *failure)
{
    g_autofree struct search *search = context;
    CLEANUP(stored_job_clear) struct stored_job job = {0};
    struct error err;
    bool is_found = !failure && stored_job_read(&job, reply, search->call->id, &err);
    if (is_found && search->kept && stored_job_ended_as(&job, search->kept->token)) {
        job.result.outcome = search->kept->outcome;
    } else if (json_array_size(job.result.outcome.outputs) >= LONG_FROM) {
        keep(search->call, &job);
    }
    search->found(search->call, is_found ? &job.result : NULL, is_found ? NULL : failure ?: &err);
    g_clear_pointer(&search->kept, release);
}

void outcomes_find(struct call *call, outcome_found *found)
{
    struct outcomes *outcomes = call->services->outcomes;
    const GList *link = g_queue_find_custom(&outcomes->kept, call, compare_with_call);
    struct search search = {call, found, link ? g_rc_box_acquire(link->data) : NULL};
    if (link) {
        alarm_set(outcomes->expiry, IDLE_MS);
    }
    state_job_unless(call->services->state, call->project, call->id,
                     link ? search.kept->token : NULL, on_job, g_memdup2(&search, sizeof search));
}
