/* The logs and outputs of attempts that are off the record, and uploads that were cut short. */
#include "dispatcher/sweep/sweep.h"
#include "state/keeping.h"
#include "state/lookup.h"
#include "state/objects.h"

#define BATCH_OBJECTS 100

/* Objects that are old enough to go, and that Redis has not been asked about yet. */
struct suspects {
    struct sweep *sweep;
    size_t count;
    char *keys[BATCH_OBJECTS];
    char **texts[BATCH_OBJECTS]; /* what each attempt borrows */
    struct attempt attempts[BATCH_OBJECTS];
};

/* Starts zeroed, so that an attempt is in use unless Redis says that it is not. */
struct verdicts {
    bool is_unused[BATCH_OBJECTS];
};

static void read_verdicts(void *into, const struct redis_reply *reply)
{
    struct verdicts *verdicts = into;
    for (size_t i = 0; i < MIN(redis_count(reply), BATCH_OBJECTS); i++) {
        verdicts->is_unused[i] = redis_number(redis_at(reply, i)) == 0;
    }
}

static bool ask(struct blocking *redis, const struct attempt *attempts, size_t count,
                struct verdicts *verdicts, struct error *err)
{
    state_attempts_in_use(blocking_state(redis), attempts, count, blocking_done, redis);
    return blocking_await(redis, read_verdicts, verdicts, err);
}

static void suspects_clear(struct suspects *suspects)
{
    for (size_t i = 0; i < suspects->count; i++) {
        g_free(suspects->keys[i]);
        g_strfreev(suspects->texts[i]);
    }
    suspects->count = 0;
}

static bool delete_unused(struct suspects *suspects, struct error *err)
{
    struct sweep *sweep = suspects->sweep;
    struct verdicts verdicts = {0};
    if (suspects->count > 0 &&
        !ask(sweep->redis, suspects->attempts, suspects->count, &verdicts, err)) {
        return false;
    }
    for (size_t i = 0; i < suspects->count; i++) {
        if (verdicts.is_unused[i] &&
            (!sweep_may_go_on(sweep, err) || !blob_delete(sweep->store, suspects->keys[i], err))) {
            return false;
        }
        sweep->objects += verdicts.is_unused[i];
    }
    suspects_clear(suspects);
    return true;
}

static bool visit_object(void *context, const struct blob_entry *entry, struct error *err)
{
    struct suspects *suspects = context;
    const struct sweep *sweep = suspects->sweep;
    size_t at = suspects->count;
    if (entry->modified_ms < sweep->now_ms - objects_grace_ms(sweep->settings) &&
        (suspects->texts[at] = attempt_key_read(entry->key, &suspects->attempts[at]))) {
        suspects->keys[suspects->count++] = g_strdup(entry->key);
    }
    return sweep_may_go_on(sweep, err) &&
           (suspects->count < BATCH_OBJECTS || delete_unused(suspects, err));
}

bool sweep_attempts(struct sweep *sweep, struct error *err)
{
    CLEANUP(suspects_clear) struct suspects suspects = {.sweep = sweep};
    for (char **project = sweep->projects; *project; project++) {
        g_autofree char *folder = attempts_folder(*project);
        if (!blob_list(sweep->store, folder, visit_object, &suspects, err)) {
            return false;
        }
    }
    return delete_unused(&suspects, err);
}

struct inquiry {
    struct attempt attempt;
    bool has_ended;
};

static void read_job(void *into, const struct redis_reply *view)
{
    struct inquiry *inquiry = into;
    CLEANUP(stored_job_clear) struct stored_job job = {0};
    inquiry->has_ended = stored_job_read(&job, view, inquiry->attempt.id, &(struct error){0}) &&
                         (job.result.summary.state != JOB_RUNNING ||
                          g_strcmp0(job.result.token, inquiry->attempt.token) != 0);
}

/* Only an attempt is known to have ended. The draft of a blob or a layer waits out its lifetime. */
static bool judge_draft(void *context, const char *key, bool *is_abandoned, struct error *err)
{
    struct blocking *redis = ((struct sweep *)context)->redis;
    struct inquiry inquiry = {0};
    g_auto(GStrv) text = attempt_key_read(key, &inquiry.attempt);
    if (!text) {
        return true;
    }
    struct verdicts verdicts = {0};
    if (!ask(redis, &inquiry.attempt, 1, &verdicts, err)) {
        return false;
    }
    state_job(blocking_state(redis), inquiry.attempt.project, inquiry.attempt.id, blocking_done,
              redis);
    if (!blocking_await(redis, read_job, &inquiry, err)) {
        return false;
    }
    *is_abandoned = verdicts.is_unused[0] || inquiry.has_ended;
    return true;
}

bool sweep_drafts(struct sweep *sweep, struct error *err)
{
    struct blob_drafts drafts = {
        .folder = OBJECTS_FOLDER,
        .before_ms = sweep->now_ms - objects_grace_ms(sweep->settings),
        .judge = judge_draft,
        .context = sweep,
    };
    return blob_discard_drafts(sweep->store, &drafts, err);
}
