/* POST /v1/jobs and POST /v1/jobs/batch */
#include <string.h>

#include "dispatcher/api/routes.h"
#include "dispatcher/api/tracing.h"
#include "lib/base/cleanup.h"
#include "lib/base/id.h"
#include "schemas/batch.h"
#include "schemas/result.h"
#include "schemas/trace.h"

struct submit {
    struct submission *jobs;
    size_t count;
};

static void clear_submit(void *work)
{
    struct submit *submit = work;
    for (size_t i = 0; i < submit->count; i++) {
        submission_clear(&submit->jobs[i]);
    }
    g_free(submit->jobs);
}

static bool prepare(const struct call *call, json_t *document, struct submission *submission,
                    struct error *err)
{
    CLEANUP(job_drop) struct job *job = job_read(document, TYPING_STRICT, err);
    if (!job || !call_may_run(call, job, err)) {
        return false;
    }
    struct id made_up = job->id ? (struct id){0} : id_new();
    job->id = job->id ?: made_up.text;
    bool is_valid = submission_init(submission, job, call->policy, err);
    submission->has_new_id = *made_up.text;
    return is_valid;
}

/* As Redis had it a moment ago, which saves asking. */
static GString *format_new(const struct submission *job)
{
    json_auto_t *labels = job->labels ? json_loads(job->labels, 0, NULL) : NULL;
    struct result result = {.summary = submission_summary(job)};
    struct trace_parts trace = trace_split(job->trace);
    trace_point(&trace, &result.summary.traceparent, &result.summary.tracestate);
    result.summary.labels = labels;
    json_auto_t *outcome = outcome_unpack(NULL, 0, &result.outcome, &(struct error){0});
    return result_format(&result, NULL);
}

static void on_job_delivered(void *context, const struct delivery_report *report)
{
    struct call *call = context;
    struct submission *job = ((struct submit *)call->work)->jobs;
    call->status = report->new_jobs > 0 ? 201 : 200;
    if (report->err) {
        call_fail_at_field(call, *report->err);
        return;
    }
    bool is_new = job->reservation == RESERVATION_NEW;
    if (is_new && !job->is_awaited) {
        call_reply_text(call, format_new(job));
        return;
    }
    submission_clear(job);
    call_reserve_only(call, 0);
    if (is_new && call_may_wait(call)) {
        call_sleep(call, jobs_answer);
    } else {
        jobs_answer(call);
    }
}

static void on_job_body(struct call *call, json_t *document)
{
    struct submit *submit = call_start_work(call, sizeof *submit, clear_submit);
    submit->jobs = g_new0(struct submission, ++submit->count);
    struct error err;
    if (!prepare(call, document, submit->jobs, &err)) {
        call_fail_at_field(call, err);
        return;
    }
    call->id = g_strdup(submit->jobs->id);
    submit->jobs->is_awaited = call->deadline_ms > 0;
    if (submit->jobs->is_awaited) {
        call_watch(call, "job");
    }
    call_deliver(call, NULL, submit->jobs, 1, on_job_delivered);
}

void jobs_submit(struct call *call)
{
    call_read_json(call, JOB_MAX_BYTES, on_job_body);
}

/* Redis compares each job with what it holds, so jobs of one request are compared here. */
static bool is_consistent(GTree *by_id, struct submission *job, struct error *err)
{
    if (job->has_new_id) {
        return true;
    }
    const struct submission *earlier = g_tree_lookup(by_id, job->id);
    if (earlier && !g_bytes_equal(earlier->digest, job->digest)) {
        error_record(err, ERROR_CONFLICT, "\"%s\" is also the id of another job in this batch",
                     job->id);
        return error_in_field(err, "id");
    }
    g_tree_insert(by_id, job->id, job);
    return true;
}

static bool prepare_batch(struct call *call, json_t *document, struct error *err)
{
    struct submit *submit = call->work;
    struct batch_request batch = {0};
    if (!batch_request_read(document, &batch, err)) {
        return false;
    }
    call->id = g_strdup(batch.id ?: id_new().text);
    submit->count = json_array_size(batch.jobs);
    submit->jobs = g_new0(struct submission, submit->count);
    g_autoptr(GTree) by_id = g_tree_new((GCompareFunc)strcmp);
    for (size_t i = 0; i < submit->count; i++) {
        if (!prepare(call, json_array_get(batch.jobs, i), &submit->jobs[i], err) ||
            !is_consistent(by_id, &submit->jobs[i], err)) {
            return error_in_field(err, "jobs[%zu]", i);
        }
    }
    return true;
}

static void on_batch_delivered(void *context, const struct delivery_report *report)
{
    struct call *call = context;
    struct submit *submit = call->work;
    if (report->err) {
        struct error err = *report->err;
        if (*err.field) {
            error_record_field(&err, "jobs[%zu]", report->at_fault);
        }
        call_fail_at_field(call, err);
        return;
    }
    /* An id has no character that JSON escapes. */
    GString *text = g_string_sized_new(submit->count * 40);
    g_string_printf(text, "{\"id\":\"%s\",\"jobs\":[", call->id);
    for (size_t i = 0; i < submit->count; i++) {
        g_string_append(text, i > 0 ? ",{\"id\":\"" : "{\"id\":\"");
        g_string_append(g_string_append(text, submit->jobs[i].id), "\"}");
    }
    call->status = 201;
    call_reply_text(call, g_string_append(text, "]}"));
}

static void deliver_batch(struct call *call)
{
    struct submit *submit = call->work;
    call_deliver(call, call->id, submit->jobs, submit->count, on_batch_delivered);
}

void batches_submit(struct call *call)
{
    call_start_work(call, sizeof(struct submit), clear_submit);
    call_parse_json(call, BATCH_MAX_BYTES, prepare_batch, deliver_batch);
}
