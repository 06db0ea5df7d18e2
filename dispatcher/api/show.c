/* GET /v1/jobs/{id}, its attempts, and GET /v1/batches/{id} */
#include "dispatcher/api/routes.h"
#include "state/lookup.h"

static void on_job(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct call *call = context;
    CLEANUP(stored_job_clear) struct stored_job job = {0};
    struct error err;
    if (failure || !stored_job_read(&job, reply, call->id, &err)) {
        call_fail(call, failure ?: &err);
    } else if (!job_state_is_final(job.result.summary.state) && call_may_wait(call)) {
        call_sleep(call, jobs_answer);
    } else {
        call_reply_text(call, result_format(&job.result, NULL));
    }
}

void jobs_answer(struct call *call)
{
    state_job(call->services->state, call->project, call->id, on_job, call);
}

static void free_text(void *work)
{
    GString **text = work;
    if (*text) {
        g_string_free(*text, true);
    }
}

static void on_attempts(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct call *call = context;
    GString **text = call->work;
    struct attempt_page page = state_attempts_read(reply);
    struct error err;
    bool is_good =
        !failure && (redis_count(reply) > 0 ||
                     error_set(&err, ERROR_NOT_FOUND, "there is no job \"%s\"", call->id));
    for (size_t i = 0; is_good && i < redis_count(page.views); i++) {
        CLEANUP(stored_job_clear) struct stored_job job = {0};
        is_good = stored_job_read(&job, redis_at(page.views, i), call->id, &err);
        g_autoptr(GString) result = is_good ? result_format(&job.result, NULL) : g_string_new(NULL);
        g_string_append_printf(*text, "%s%s",
                               g_str_has_suffix((*text)->str + (*text)->len - 1, "[") ? "" : ",",
                               result->str);
        is_good = is_good && call_reserve(call, 2 * (int64_t)result->len, &err);
    }
    if (!is_good) {
        call_fail(call, failure ?: &err);
    } else if (page.next > 0) {
        state_attempts(call->services->state, call->project, call->id, page.next, on_attempts,
                       call);
    } else {
        call_reply_text(call, g_string_append(g_steal_pointer(text), "]}"));
    }
}

void jobs_attempts(struct call *call)
{
    GString **text = call_start_work(call, sizeof(GString *), free_text);
    *text = g_string_new("{\"attempts\":[");
    state_attempts(call->services->state, call->project, call->id, 1, on_attempts, call);
}

static json_t *batch_document(const char *id, const struct batch *batch)
{
    json_t *counts = json_object();
    for (size_t state = 0; job_state_names[state]; state++) {
        json_object_set_new(counts, job_state_names[state], json_integer(batch->counts[state]));
    }
    return json_pack("{ss ss ss sI so}", "id", id, "state", job_state_names[batch->state], "intake",
                     intake_names[batch->intake], "total", (json_int_t)batch->total, "counts",
                     counts);
}

static call_step batches_answer;

static void on_batch(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct call *call = context;
    struct batch batch;
    struct error err;
    if (failure || !state_batch_read(reply, call->id, &batch, &err)) {
        call_fail(call, failure ?: &err);
    } else if (!job_state_is_final(batch.state) && call_may_wait(call)) {
        call_sleep(call, batches_answer);
    } else {
        call_reply(call, batch_document(call->id, &batch));
    }
}

static void batches_answer(struct call *call)
{
    state_batch(call->services->state, call->project, call->id, on_batch, call);
}

void jobs_show(struct call *call)
{
    call_watch(call, "job");
    jobs_answer(call);
}

void batches_show(struct call *call)
{
    call_watch(call, "batch");
    batches_answer(call);
}
