#include "state/pipelines.h"

#include "state/scripts.h"

void state_pipeline(struct state *state, const char *project, const char *id, redis_done *done,
                    void *context)
{
    state_run(state, SCRIPT_PIPELINE_READ, state_words_about(state, project, id), done, context);
}

json_t *pipeline_summary_write(const struct summary *summary)
{
    static const char *const of_jobs_alone[] = {"exit_code", "attempt",  "queue",
                                                "due_at",    "progress", NULL};
    json_t *document = table_write(&summary_table, summary, json_object());
    for (const char *const *name = of_jobs_alone; *name; name++) {
        json_object_del(document, *name);
    }
    return document;
}

static json_int_t number_of(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static const char *text_of(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text && *text ? text : NULL;
}

static json_t *counts_of(const json_t *step, json_int_t total, bool has_ended)
{
    const json_t *ended = json_object_get(step, "ended");
    json_int_t succeeded = number_of(ended, "succeeded");
    json_int_t failed = number_of(ended, "failed");
    json_int_t cancelled = number_of(ended, "cancelled");
    json_int_t left = has_ended ? 0 : MAX(total - succeeded - failed - cancelled, 0);
    json_int_t running = MIN(number_of(step, "running"), left);
    return json_pack("{sI sI sI sI sI}", "queued", left - running, "running", running, "succeeded",
                     succeeded, "failed", failed, "cancelled", cancelled);
}

/* `step` is what steps.summary() has of it, or NULL if the pipeline was never admitted. */
static json_t *step_write(const struct summary *pipeline, const char *name, const json_t *step,
                          bool with_jobs)
{
    bool has_ended = job_state_is_final(pipeline->state);
    const char *state =
        text_of(step, "state") ?: job_state_names[has_ended ? pipeline->state : JOB_QUEUED];
    bool fans_out = step && g_strcmp0(text_of(step, "kind"), "one") != 0;
    json_int_t total = step ? number_of(step, "total") : -1;
    g_autofree char *batch = g_strconcat(pipeline->id, PART_MARK, name, NULL);
    json_t *jobs = with_jobs ? json_array() : NULL;
    for (json_int_t i = 0; with_jobs && i < number_of(step, "span"); i++) {
        json_array_append_new(
            jobs, fans_out ? json_sprintf("%s" PART_MARK "%" JSON_INTEGER_FORMAT, batch, i)
                           : json_string(batch));
    }
    has_ended = !g_str_equal(state, job_state_names[JOB_QUEUED]) &&
                !g_str_equal(state, job_state_names[JOB_RUNNING]);
    return json_pack("{ss ss? so sb so? so ss so*}", "state", state, "reason",
                     text_of(step, "reason"), "needs",
                     json_incref(json_object_get(step, "needs")) ?: json_array(), "fan_out",
                     fans_out, "total", total < 0 ? NULL : json_integer(total), "counts",
                     counts_of(step, total, has_ended), "batch", batch, "jobs", jobs);
}

json_t *stored_pipeline_write(const struct stored_job *pipeline, const char *step_names,
                              bool with_jobs)
{
    const struct result *result = &pipeline->result;
    struct tail packed = result->tails[LOG_STDOUT];
    json_auto_t *known = document_from_msgpack(packed.data, packed.size, &(struct error){0});
    g_auto(GStrv) names = g_strsplit(step_names, " ", -1);
    json_t *steps = json_object();
    for (size_t i = 0; names[i]; i++) {
        json_object_set_new(
            steps, names[i],
            step_write(&result->summary, names[i], json_array_get(known, i), with_jobs));
    }
    json_t *document = pipeline_summary_write(&result->summary);
    json_object_update_new(
        document, json_pack("{ss? so}", "message", result->outcome.message, "steps", steps));
    return document;
}
