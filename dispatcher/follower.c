#include "dispatcher/follower.h"

#include "dispatcher/delivery.h"
#include "lib/loop/alarm.h"
#include "state/lookup.h"
#include "state/objects.h"

#define OUTAGE_PAUSE_MS SECOND_MS
#define PAST_THE_END TIB

struct follower {
    struct services *services;
    char *project;
    struct submission job;
    const struct follower_hooks *hooks;
    void *context;
    struct watch *job_watch, *log_watch;
    struct alarm *alarm;
    bool is_asleep, has_news;

    int64_t attempt, offset; /* of the output that comes next */
    char *token;
    GBytes *segment;
};

static void finish(struct follower *follower, const struct result *result, const struct error *err)
{
    follower->hooks->done(follower->context, result, err);
    watch_free(follower->job_watch);
    watch_free(follower->log_watch);
    alarm_free(follower->alarm);
    submission_clear(&follower->job);
    g_free(follower->project);
    g_free(follower->token);
    g_free(follower);
}

static void on_news(void *context)
{
    struct follower *follower = context;
    follower->has_news = true;
    if (follower->is_asleep) {
        alarm_set(follower->alarm, 0);
    }
}

static void await_news(struct follower *follower)
{
    follower->is_asleep = true;
    if (follower->has_news) {
        on_news(follower);
    }
}

/* Passes on what is new of these bytes, which start at `start`. */
static void pass_on(struct follower *follower, int64_t start, const char *data, size_t size)
{
    int64_t end = MIN(start + (int64_t)size, LOG_SEGMENT_BYTES);
    if (follower->offset < end) {
        follower->hooks->output(follower->context, data + (follower->offset - start),
                                (size_t)(end - follower->offset));
        follower->offset = end < LOG_SEGMENT_BYTES ? end : PAST_THE_END;
    }
}

static void fetch_segment(void *context)
{
    struct follower *follower = context;
    struct attempt attempt = {follower->project, follower->job.id, follower->token};
    follower->segment = log_segment_get(follower->services->store, attempt,
                                        log_name(NULL, LOG_STDOUT), 0, &(struct error){0});
}

static void look(void *context);

/* The job matters more than its output, so what cannot be read is left out. */
static void on_segment(void *context)
{
    struct follower *follower = context;
    g_autoptr(GBytes) segment = g_steal_pointer(&follower->segment);
    if (segment) {
        pass_on(follower, 0, g_bytes_get_data(segment, NULL), g_bytes_get_size(segment));
    }
    follower->offset = PAST_THE_END;
    look(follower);
}

/* False if what comes next is in the object store. */
static bool catch_up(struct follower *follower, struct live_log live, const struct result *result)
{
    if (live.stored_bytes >= 0) {
        pass_on(follower, follower->offset, live.data, live.size);
        return follower->offset >= live.stored_bytes;
    }
    int64_t size;
    g_autoptr(GBytes) tail = result_log(result, NULL, LOG_STDOUT, &size);
    if (size == (int64_t)g_bytes_get_size(tail)) {
        pass_on(follower, 0, g_bytes_get_data(tail, NULL), (size_t)size);
    }
    return follower->offset >= size;
}

static void on_log(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct follower *follower = context;
    CLEANUP(stored_job_clear) struct stored_job job = {0};
    struct live_log live = state_log_read(reply);
    struct error err;
    if (failure && failure->kind == ERROR_UNAVAILABLE && !follower->services->is_stopping) {
        alarm_set(follower->alarm, OUTAGE_PAUSE_MS);
    } else if (failure || !stored_job_read(&job, live.view, follower->job.id, &err)) {
        finish(follower, NULL, failure ?: &err);
    } else if (live.attempt != follower->attempt) {
        follower->attempt = live.attempt;
        follower->offset = 0;
        look(follower);
    } else if (live.is_attempts_view && !catch_up(follower, live, &job.result)) {
        g_free(follower->token);
        follower->token = g_strdup(job.result.token);
        pool_run(follower->services->pool, fetch_segment, on_segment, follower);
    } else if (job_state_is_final(job.result.summary.state)) {
        finish(follower, &job.result, NULL);
    } else {
        await_news(follower);
    }
}

static void look(void *context)
{
    struct follower *follower = context;
    follower->is_asleep = follower->has_news = false;
    if (follower->services->is_stopping) {
        finish(follower, NULL,
               &(struct error){ERROR_UNAVAILABLE, .message = "its dispatcher has stopped"});
        return;
    }
    struct log_query query = {.stream = LOG_STDOUT, .offset = follower->offset, .follows = true};
    state_log(follower->services->state, follower->project, follower->job.id, &query, on_log,
              follower);
}

static void on_delivered(void *context, const struct delivery_report *report)
{
    if (report->err) {
        finish(context, NULL, report->err);
    } else {
        look(context);
    }
}

static struct watch *watch(struct follower *follower, const char *kind)
{
    g_autofree char *subject =
        g_strdup_printf("%s %s:%s", kind, follower->project, follower->job.id);
    return watch_new(follower->services->watches, subject, on_news, follower);
}

bool follower_start(struct services *services, const struct project *project, json_t *document,
                    const struct follower_hooks *hooks, void *context, struct error *err)
{
    CLEANUP(job_drop) struct job *job = job_read(document, TYPING_STRICT, err);
    struct submission submission = {0};
    if (!job || !submission_init(&submission, job, project, err)) {
        return false;
    }
    struct follower *follower = g_new(struct follower, 1);
    *follower = (struct follower){services,    g_strdup(project->name), submission, hooks, context,
                                  .attempt = 1};
    follower->alarm = alarm_new(services->base, look, follower);
    follower->job_watch = watch(follower, "job");
    follower->log_watch = watch(follower, "log");
    delivery_start(services, (struct submissions){follower->project, NULL, &follower->job, 1},
                   on_delivered, follower);
    return true;
}
