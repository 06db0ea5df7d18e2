/*
 * Cancelling and retrying, one job or a filter's, or a pipeline. Each share of jobs is prepared in
 * Redis, written to Kafka, and only then changed in Redis; so a Redis that forgets the change is
 * told again.
 */
#include "dispatcher/api/parameters.h"
#include "dispatcher/api/routes.h"
#include "dispatcher/api/search.h"
#include "dispatcher/delivery.h"
#include "state/steering.h"

#define MOST_HELD_BYTES (16 * MIB) /* of one share's documents, and their copies */

struct intervening {
    struct search search;
    enum intervention intervention;
    bool of_pipeline;
    int64_t finished_by_ms;
    GPtrArray *ids;
    size_t position; /* of the next id to prepare */
    int64_t count;   /* of jobs that were changed */

    /* The share that is under way. */
    size_t size;
    GBytes *orders[INTERVENTIONS_PER_CALL];
    struct kafka_message messages[INTERVENTIONS_PER_CALL];
    char *topic;
    struct submission retries[INTERVENTIONS_PER_CALL];
};

static void clear_share(struct intervening *work)
{
    for (; work->size > 0; work->size--) {
        g_clear_pointer(&work->orders[work->size - 1], g_bytes_unref);
        submission_clear(&work->retries[work->size - 1]);
    }
}

static void clear_work(void *pointer)
{
    struct intervening *work = pointer;
    clear_share(work);
    search_clear(&work->search);
    g_ptr_array_unref(work->ids);
    g_free(work->topic);
}

static call_step next_share;

static void on_share_done(struct call *call, const struct error *err)
{
    struct intervening *work = call->work;
    work->count += (int64_t)work->size;
    clear_share(work);
    if (err) {
        call_fail(call, err);
    } else {
        next_share(call);
    }
}

static void on_retried(void *context, const struct delivery_report *report)
{
    on_share_done(context, report->err);
}

static void on_cancelled(void *context, const struct redis_reply *reply, const struct error *err)
{
    (void)reply;
    on_share_done(context, err);
}

static void on_orders_sent(void *context, const struct error *err)
{
    struct call *call = context;
    struct intervening *work = call->work;
    if (err) {
        call_fail(call, err);
    } else {
        state_cancel(call->services->state, call->project, work->orders, work->size, on_cancelled,
                     call);
    }
}

static bool submit_again(const struct call *call, struct preparation preparation,
                         struct submission *submission, struct error *err)
{
    json_auto_t *document = document_from_msgpack(g_bytes_get_data(preparation.message, NULL),
                                                  g_bytes_get_size(preparation.message), err);
    if (document_is_pipeline(document)) {
        CLEANUP(pipeline_drop)
        struct pipeline *pipeline = pipeline_read(document, TYPING_STRICT, err);
        return pipeline && call_may_run_pipeline(call, pipeline, err) &&
               submission_init_pipeline_again(submission, pipeline, &preparation.digest, err);
    }
    CLEANUP(job_drop) struct job *job = document ? job_read(document, TYPING_STRICT, err) : NULL;
    return job && call_may_run(call, job, err) &&
           submission_init_again(submission, job, &preparation.digest, err);
}

/* Takes the preparation's message. */
static bool add_to_share(struct call *call, const char *id, struct preparation preparation,
                         struct error *err)
{
    struct intervening *work = call->work;
    size_t index = work->size++;
    work->orders[index] = preparation.message;
    if (work->intervention == INTERVENTION_CANCEL) {
        work->messages[index] =
            (struct kafka_message){work->topic, true, id, preparation.message,
                                   .headers = {{HEADER_FORMAT, MESSAGE_FORMAT}}};
        return true;
    }
    if (!submit_again(call, preparation, &work->retries[index], err)) {
        return error_wrap(err, "\"%s\"", id);
    }
    work->retries[index].generation = preparation.generation;
    work->retries[index].trace = g_strdup(preparation.trace);
    submission_pin(&work->retries[index], preparation.template);
    return true;
}

static bool gather_share(struct call *call, const struct redis_reply *reply, struct error *err)
{
    struct intervening *work = call->work;
    for (size_t i = 0; i < redis_count(reply); i++) {
        const char *id = work->ids->pdata[work->position++];
        struct preparation preparation;
        /* A filter passes over the jobs that have changed since it found them. */
        if ((!preparation_read(redis_at(reply, i), work->of_pipeline ? "pipeline" : "job", id,
                               &preparation, err) &&
             call->id) ||
            (preparation.message && !add_to_share(call, id, preparation, err))) {
            return false;
        }
    }
    return true;
}

static void on_prepared(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct call *call = context;
    struct intervening *work = call->work;
    struct services *services = call->services;
    struct error err;
    if (failure || !gather_share(call, reply, &err)) {
        call_fail(call, failure ?: &err);
    } else if (work->size == 0) {
        next_share(call);
    } else if (work->intervention == INTERVENTION_RETRY) {
        delivery_start(services,
                       (struct submissions){call->project, NULL, work->retries, work->size},
                       on_retried, call);
    } else if (services->producer) {
        kafka_send(services->producer, work->messages, work->size, on_orders_sent, call);
    } else {
        on_orders_sent(call, NULL);
    }
}

static void next_share(struct call *call)
{
    struct intervening *work = call->work;
    size_t left = work->ids->len - work->position;
    if (left > 0) {
        state_prepare(call->services->state, call->project, work->intervention, work->of_pipeline,
                      work->finished_by_ms, (char *const *)work->ids->pdata + work->position,
                      MIN(left, INTERVENTIONS_PER_CALL), on_prepared, call);
    } else if (call->id) {
        (work->of_pipeline ? pipelines_answer : jobs_answer)(call);
    } else {
        call_reply(call, json_pack("{sI ss?}", "count", (json_int_t)work->count, "cursor",
                                   work->search.cursor));
    }
}

static void on_found(struct call *call)
{
    struct intervening *work = call->work;
    for (size_t i = 0; i < json_array_size(work->search.jobs); i++) {
        const json_t *id = json_object_get(json_array_get(work->search.jobs, i), "id");
        g_ptr_array_add(work->ids, (char *)json_string_value(id));
    }
    next_share(call);
}

static bool read_filter(struct call *call, struct error *err)
{
    struct intervening *work = call->work;
    const char **state = &work->search.query.state;
    if (!search_init(&work->search, call, MAX_PAGE_JOBS, err) ||
        !call_reserve(call, MOST_HELD_BYTES, err)) {
        return false;
    }
    if (!search_has_filter(&work->search)) {
        return error_set(err, ERROR_INVALID, "name the jobs with label, queue, batch or state");
    }
    if (work->intervention == INTERVENTION_RETRY) {
        *state = *state ?: job_state_names[JOB_FAILED];
        return g_str_equal(*state, job_state_names[JOB_FAILED]) ||
               g_str_equal(*state, job_state_names[JOB_CANCELLED]) ||
               error_set(err, ERROR_INVALID,
                         "state: only failed and cancelled jobs can be retried");
    }
    *state = *state ?: "queued running";
    return true;
}

static void intervene(struct call *call, enum intervention intervention, bool of_pipeline)
{
    struct intervening *work = call_start_work(call, sizeof *work, clear_work);
    work->intervention = intervention;
    work->of_pipeline = of_pipeline;
    work->finished_by_ms = parameter_value(call, "finished_by");
    work->ids = g_ptr_array_new();
    work->topic = topic_of_cancels(call->services->settings->kafka.prefix, call->project);
    struct error err;
    if (!call->id && !read_filter(call, &err)) {
        call_fail(call, &err);
    } else if (call->id) {
        call_watch(call, "job");
        g_ptr_array_add(work->ids, call->id);
        next_share(call);
    } else {
        search_run(call, on_found);
    }
}

void jobs_cancel(struct call *call)
{
    intervene(call, INTERVENTION_CANCEL, false);
}

void jobs_retry(struct call *call)
{
    intervene(call, INTERVENTION_RETRY, false);
}

void pipelines_cancel(struct call *call)
{
    intervene(call, INTERVENTION_CANCEL, true);
}

void pipelines_retry(struct call *call)
{
    intervene(call, INTERVENTION_RETRY, true);
}
