/*
 * `cache: true`. A hit copies the earlier attempt's objects, so the two jobs expire apart, and
 * nothing that reads a result has to know. If any of that fails, the job simply runs.
 */
#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/metrics/metrics.h"
#include "state/lookup.h"
#include "state/objects.h"
#include "worker/run/steps.h"

/* Who runs it and when cannot change what a job makes, and limits only whether it succeeds. */
static const char *const beside_the_work[] = {
    "id",    "template",     "limits",      "queue",  "priority", "delay",  "run_at", "expires",
    "retry", "at_most_once", "concurrency", "labels", "webhook",  "inputs", NULL};

static struct digest_hex digest_work(const struct run *run)
{
    json_auto_t *work = job_write(run->job);
    for (const char *const *name = beside_the_work; *name; name++) {
        json_object_del(work, *name);
    }
    json_t *env = json_copy(run->job->env);
    json_object_del(env, "MAYFLY_PIPELINE_ID");
    json_object_update_new(work, json_pack("{so ss so sO}", "env", env, "template",
                                           run->claim.template, "inputs",
                                           inputs_describe(run->inputs), "secrets", run->secrets));
    g_autoptr(GBytes) packed = document_to_msgpack(work);

    /* Keyed, or whoever reads Redis could try guesses of a secret against it. */
    const char *key = run->services->settings->secrets_key ?: "";
    return digest_to_hex(
        digest_hmac(key, strlen(key), g_bytes_get_data(packed, NULL), g_bytes_get_size(packed)));
}

struct reuse {
    struct run *run;
    char *id, *token; /* of the earlier attempt */
    GBytes *outcome;
    GBytes *tails[LOG_STREAMS];
    bool is_copied;
};

static void copy_objects(void *context)
{
    struct reuse *reuse = context;
    struct attempt own = reuse->run->ending.attempt;
    reuse->is_copied = attempt_copy(reuse->run->services->store,
                                    (struct attempt){own.project, reuse->id, reuse->token}, own,
                                    &(struct error){0});
}

static void reuse_free(struct reuse *reuse)
{
    g_free(reuse->id);
    g_free(reuse->token);
    g_bytes_unref(reuse->outcome);
    g_bytes_unref(reuse->tails[LOG_STDOUT]);
    g_bytes_unref(reuse->tails[LOG_STDERR]);
    g_free(reuse);
}

/* A sweep only deletes the objects of a job that is gone, so one that is still there had them all.
 */
static void on_still_there(void *context, const struct redis_reply *view, const struct error *err)
{
    (void)err;
    struct reuse *reuse = context;
    struct run *run = reuse->run;
    CLEANUP(stored_job_clear) struct stored_job earlier = {0};
    bool is_whole = reuse->is_copied && stored_job_read(&earlier, view, "", &(struct error){0}) &&
                    g_str_equal(earlier.result.token, reuse->token);
    bool goes_on = run_call_returned(run);
    if (goes_on && is_whole) {
        run_finish_as(run, g_steal_pointer(&reuse->outcome), reuse->tails);
    } else if (goes_on) {
        run_send_inputs(run);
    }
    reuse_free(reuse);
}

static void on_copied(void *context)
{
    struct reuse *reuse = context;
    state_job(reuse->run->services->state, reuse->run->ending.attempt.project, reuse->id,
              on_still_there, reuse);
}

static void on_looked_up(void *context, const struct redis_reply *view, const struct error *err)
{
    (void)err;
    struct run *run = context;
    CLEANUP(stored_job_clear) struct stored_job earlier = {0};
    struct result *result = &earlier.result;
    if (!run_call_returned(run)) {
        return;
    }
    bool is_hit = stored_job_read(&earlier, view, "", &(struct error){0});
    metrics_add(METRIC_CACHE_LOOKUPS, 1, "step", is_hit ? "hit" : "miss");
    if (!is_hit) {
        run_send_inputs(run);
        return;
    }
    g_autofree char *message = g_strconcat("cached: the result of job ", result->summary.id, NULL);
    result->outcome.message = message;
    result->outcome.usage = (struct usage){0};
    struct reuse *reuse = g_new(struct reuse, 1);
    *reuse = (struct reuse){run, g_strdup(result->summary.id), g_strdup(result->token),
                            .outcome = outcome_pack(&result->outcome)};
    for (size_t stream = 0; stream < LOG_STREAMS; stream++) {
        reuse->tails[stream] = g_bytes_new(result->tails[stream].data, result->tails[stream].size);
    }
    run->calls_out++;
    pool_run(run->services->threads, copy_objects, on_copied, reuse);
}

void run_try_cache(struct run *run)
{
    run->ending.work = digest_work(run);
    run->calls_out++;
    state_cache_read(run->services->state, run->ending.attempt.project, run->ending.work.text,
                     on_looked_up, run);
}
