/* GET /v1/jobs/{id}/logs: full segments come from the object store, and the live end from Redis. */
#include <inttypes.h>

#include "dispatcher/api/routes.h"
#include "state/lookup.h"
#include "state/objects.h"

struct log_transfer {
    enum log_stream stream;
    bool follows;
    int64_t offset;  /* of the next byte to send */
    int64_t attempt; /* whose log this is; 0 until that is settled */
    char *token;
    int64_t stored_bytes; /* known to be in the object store */
    int64_t end;          /* where to stop; INT64_MAX until that is known */
    GBytes *segment;
    struct error err;
};

static void clear_transfer(void *work)
{
    g_free(((struct log_transfer *)work)->token);
}

static call_step advance;

static void on_pull(struct http_request *request, const struct error *err, void *context)
{
    (void)request;
    (err ? call_end : advance)(context);
}

static void send_bytes(struct call *call, const void *data, size_t size)
{
    g_autoptr(GBytes) chunk = g_bytes_new(data, size);
    ((struct log_transfer *)call->work)->offset += (int64_t)size;
    http_request_send(call->request, chunk);
}

static void fetch_segment(void *context)
{
    struct call *call = context;
    struct log_transfer *log = call->work;
    log->segment = log_segment_get(call->services->store,
                                   (struct attempt){call->project, call->id, log->token},
                                   log->stream, log->offset / LOG_SEGMENT_BYTES, &log->err);
}

static void on_segment(void *context)
{
    struct call *call = context;
    struct log_transfer *log = call->work;
    g_autoptr(GBytes) segment = g_steal_pointer(&log->segment);
    size_t size = 0;
    const char *data = segment ? g_bytes_get_data(segment, &size) : NULL;
    size_t skip = (size_t)(log->offset % LOG_SEGMENT_BYTES);
    if (skip < size) {
        send_bytes(call, data + skip, size - skip);
        return;
    }
    error_record(&log->err, ERROR_SYSTEM, "read a log: %s",
                 segment ? "a segment is cut short" : log->err.message);
    call_fail(call, &log->err);
}

static void use_final(struct call *call, const struct result *result)
{
    struct log_transfer *log = call->work;
    struct tail tail = result->tails[log->stream];
    log->end = log->stored_bytes = result->outcome.logs.streams[log->stream].size;
    if (log->offset < log->end && log->end == (int64_t)tail.size) {
        send_bytes(call, tail.data + log->offset, (size_t)(log->end - log->offset));
    } else {
        advance(call);
    }
}

static void use_live(struct call *call, struct live_log live)
{
    struct log_transfer *log = call->work;
    log->stored_bytes = live.stored_bytes;
    if (log->offset < log->stored_bytes) {
        advance(call);
    } else if (live.size > 0) {
        log->end = log->follows ? log->end : log->offset + (int64_t)live.size;
        send_bytes(call, live.data, live.size);
    } else if (!log->follows) {
        call_end(call);
    } else if (call_may_wait(call)) {
        call_sleep(call, advance);
    } else {
        call_fail(call, &(struct error){ERROR_UNAVAILABLE, .message = "the connection is closing"});
    }
}

/* Once bytes of one attempt are on their way, those of another must not follow. */
static bool keep_to_attempt(struct log_transfer *log, const struct result *result, bool has_bytes,
                            struct error *err)
{
    if (log->attempt > 0 && result->summary.attempt > log->attempt) {
        return error_set(err, ERROR_CONFLICT, "the job has moved on to attempt %" PRId64,
                         result->summary.attempt);
    }
    log->attempt = has_bytes ? result->summary.attempt : log->attempt;
    g_free(log->token);
    log->token = g_strdup(result->token);
    return true;
}

static void on_log(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct call *call = context;
    CLEANUP(stored_job_clear) struct stored_job job = {0};
    struct live_log live = state_log_read(reply);
    struct error err;
    if (failure || !stored_job_read(&job, live.view, call->id, &err) ||
        !keep_to_attempt(call->work, &job.result, live.size > 0 || live.stored_bytes > 0, &err)) {
        call_fail(call, failure ?: &err);
    } else if (!call->is_streaming) {
        call_stream(call, "application/octet-stream", HTTP_LENGTH_UNKNOWN, on_pull);
    } else if (job_state_is_final(job.result.summary.state)) {
        use_final(call, &job.result);
    } else {
        use_live(call, live);
    }
}

static void advance(struct call *call)
{
    struct log_transfer *log = call->work;
    if (log->offset >= log->end) {
        call_end(call);
    } else if (log->offset < log->stored_bytes) {
        pool_run(call->services->pool, fetch_segment, on_segment, call);
    } else {
        state_log(call->services->state, call->project, call->id, log->stream, log->offset, on_log,
                  call);
    }
}

void logs_send(struct call *call)
{
    struct log_transfer *log = call_start_work(call, sizeof *log, clear_transfer);
    int stream = LOG_STDOUT;
    int follows = false;
    if (!call_choice(call, "stream", log_stream_names, &stream, &log->err) ||
        !call_choice(call, "follow", (const char *const[]){"false", "true", NULL}, &follows,
                     &log->err) ||
        !call_number(call, "offset", 0, TIB, &log->offset, &log->err) ||
        !call_number(call, "attempt", 1, INT32_MAX, &log->attempt, &log->err) ||
        !call_reserve(call, LOG_SEGMENT_BYTES / 4, &log->err)) {
        call_fail(call, &log->err);
        return;
    }
    log->stream = (enum log_stream)stream;
    log->follows = follows;
    log->end = call->deadline_ms = INT64_MAX;
    call_watch(call, "job");
    call_watch(call, "log");
    advance(call);
}
