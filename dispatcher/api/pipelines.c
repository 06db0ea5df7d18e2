/* POST /v1/pipelines and GET /v1/pipelines/{id} */
#include "state/pipelines.h"

#include "dispatcher/api/parameters.h"
#include "dispatcher/api/routes.h"
#include "dispatcher/api/tracing.h"
#include "lib/base/cleanup.h"
#include "lib/base/id.h"

static void on_pipeline(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct call *call = context;
    CLEANUP(stored_job_clear) struct stored_job pipeline = {0};
    struct error err;
    if (!failure && redis_count(reply) == 0) {
        error_record(&err, ERROR_NOT_FOUND, "there is no pipeline \"%s\"", call->id);
        call_fail(call, &err);
    } else if (failure || !stored_job_read(&pipeline, redis_at(reply, 0), call->id, &err)) {
        call_fail(call, failure ?: &err);
    } else if (!job_state_is_final(pipeline.result.summary.state) && call_may_wait(call)) {
        call_sleep(call, pipelines_answer);
    } else {
        bool wants_jobs = parameter_value(call, "jobs");
        call_reply(call,
                   stored_pipeline_write(&pipeline, redis_text(redis_at(reply, 1)), wants_jobs));
    }
}

void pipelines_answer(struct call *call)
{
    state_pipeline(call->services->state, call->project, call->id, on_pipeline, call);
}

void pipelines_show(struct call *call)
{
    call_watch(call, "job");
    pipelines_answer(call);
}

static void clear_submission(void *work)
{
    submission_clear(work);
}

static bool prepare(struct call *call, json_t *document, struct error *err)
{
    CLEANUP(pipeline_drop) struct pipeline *pipeline = pipeline_read(document, TYPING_STRICT, err);
    if (!pipeline || !call_may_run_pipeline(call, pipeline, err)) {
        return false;
    }
    pipeline->id = call->id = g_strdup(pipeline->id ?: id_new().text);
    return submission_init_pipeline(call->work, pipeline, call->policy, call->services->store, err);
}

static void on_delivered(void *context, const struct delivery_report *report)
{
    struct call *call = context;
    if (report->err) {
        call_fail_at_field(call, *report->err);
        return;
    }
    submission_clear(call->work);
    call_reserve_only(call, 0);
    call->status = report->new_jobs > 0 ? 201 : 200;
    pipelines_answer(call);
}

static void deliver(struct call *call)
{
    call_watch(call, "job");
    call_deliver(call, NULL, call->work, 1, on_delivered);
}

void pipelines_submit(struct call *call)
{
    call_start_work(call, sizeof(struct submission), clear_submission);
    call_parse_json(call, PIPELINE_MAX_BYTES, prepare, deliver);
}
