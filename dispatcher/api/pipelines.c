/* POST /v1/pipelines and GET /v1/pipelines/{id} */
#include "state/pipelines.h"

#include "dispatcher/api/routes.h"
#include "dispatcher/delivery.h"
#include "lib/base/cleanup.h"
#include "lib/base/id.h"

static bool read_wants_jobs(const struct call *call, int *wants_jobs, struct error *err)
{
    *wants_jobs = true;
    return call_choice(call, "jobs", (const char *const[]){"false", "true", NULL}, wants_jobs, err);
}

static void on_pipeline(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct call *call = context;
    CLEANUP(stored_job_clear) struct stored_job pipeline = {0};
    struct error err;
    int wants_jobs = true;
    if (!failure && redis_count(reply) == 0) {
        error_record(&err, ERROR_NOT_FOUND, "there is no pipeline \"%s\"", call->id);
        call_fail(call, &err);
    } else if (failure || !stored_job_read(&pipeline, redis_at(reply, 0), call->id, &err) ||
               !read_wants_jobs(call, &wants_jobs, &err)) {
        call_fail(call, failure ?: &err);
    } else if (!job_state_is_final(pipeline.result.summary.state) && call_may_wait(call)) {
        call_sleep(call, pipelines_answer);
    } else {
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

struct submit {
    GBytes *body;
    struct submission submission;
    bool is_valid;
    struct error err;
};

static void clear_submit(void *work)
{
    struct submit *submit = work;
    g_bytes_unref(submit->body);
    submission_clear(&submit->submission);
}

static void prepare(void *context)
{
    const struct call *call = context;
    struct submit *submit = call->work;
    struct error *err = &submit->err;
    g_autoptr(GBytes) body = g_steal_pointer(&submit->body);
    json_auto_t *document =
        document_from_json(g_bytes_get_data(body, NULL) ?: "", g_bytes_get_size(body), err);
    CLEANUP(pipeline_drop)
    struct pipeline *pipeline = document ? pipeline_read(document, TYPING_STRICT, err) : NULL;
    if (!pipeline || !read_wants_jobs(call, &(int){0}, err) ||
        !call_may_run_pipeline(call, pipeline, err)) {
        return;
    }
    struct id made_up = id_new();
    pipeline->id = pipeline->id ?: made_up.text;
    submit->is_valid = submission_init_pipeline(&submit->submission, pipeline, call->policy,
                                                call->services->store, err);
}

static void on_delivered(void *context, const struct delivery_report *report)
{
    struct call *call = context;
    if (report->err) {
        call_fail_at_field(call, *report->err);
        return;
    }
    submission_clear(&((struct submit *)call->work)->submission);
    call_reserve_only(call, 0);
    call->status = report->new_jobs > 0 ? 201 : 200;
    pipelines_answer(call);
}

static void on_prepared(void *context)
{
    struct call *call = context;
    struct submit *submit = call->work;
    if (!submit->is_valid) {
        call_fail_at_field(call, submit->err);
        return;
    }
    call->id = g_strdup(submit->submission.id);
    call_watch(call, "job");
    delivery_start(call->services,
                   (struct submissions){call->project, NULL, &submit->submission, 1}, on_delivered,
                   call);
}

static void on_body(struct http_request *request, GBytes *body, const struct error *failure,
                    void *context)
{
    (void)request;
    struct call *call = context;
    if (failure) {
        call_fail(call, failure);
        return;
    }
    struct submit *submit = call_start_work(call, sizeof *submit, clear_submit);
    submit->body = g_bytes_ref(body);
    pool_run(call->services->pool, prepare, on_prepared, call);
}

void pipelines_submit(struct call *call)
{
    call_read_body(call, PIPELINE_MAX_BYTES, on_body);
}
