/* GET /v1/jobs/{id}/logs: full segments come from the object store, and the live end from Redis. */
#include <inttypes.h>
#include <string.h>

#include "dispatcher/api/parameters.h"
#include "dispatcher/api/routes.h"
#include "state/lookup.h"
#include "state/objects.h"

struct log_transfer {
    struct log_query query; /* its offset is that of the next byte to send */
    char *token;
    int64_t stored_bytes; /* known to be in the object store */
    int64_t end;          /* where to stop; INT64_MAX until that is known */
    int64_t room;         /* how many more bytes are wanted */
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
    struct log_transfer *log = call->work;
    int64_t length = MIN((int64_t)size, log->room);
    g_autoptr(GBytes) chunk = g_bytes_new(data, (size_t)length);
    log->query.offset += length;
    log->room -= length;
    http_request_send(call->request, chunk);
}

static void fetch_segment(void *context)
{
    struct call *call = context;
    struct log_transfer *log = call->work;
    log->segment = log_segment_get(call->services->store,
                                   (struct attempt){call->project, call->id, log->token},
                                   log_name(log->query.lane, log->query.stream),
                                   log->query.offset / LOG_SEGMENT_BYTES, &log->err);
}

static void on_segment(void *context)
{
    struct call *call = context;
    struct log_transfer *log = call->work;
    g_autoptr(GBytes) segment = g_steal_pointer(&log->segment);
    size_t size = 0;
    const char *data = segment ? g_bytes_get_data(segment, &size) : NULL;
    size_t skip = (size_t)(log->query.offset % LOG_SEGMENT_BYTES);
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
    g_autoptr(GBytes) bytes = result_log(result, log->query.lane, log->query.stream, &log->end);
    struct tail tail;
    tail.data = g_bytes_get_data(bytes, &tail.size);
    log->stored_bytes = log->end;
    if (log->query.offset < log->end && log->end == (int64_t)tail.size) {
        send_bytes(call, tail.data + log->query.offset, (size_t)(log->end - log->query.offset));
    } else {
        advance(call);
    }
}

static void await_news(struct call *call)
{
    if (!((struct log_transfer *)call->work)->query.follows) {
        call_end(call);
    } else if (call_may_wait(call)) {
        call_sleep(call, advance);
    } else {
        call_fail(call, &(struct error){ERROR_UNAVAILABLE, .message = "the connection is closing"});
    }
}

/* Of an attempt that runs, or that was lost. */
static void use_live(struct call *call, struct live_log live, bool has_ended)
{
    struct log_transfer *log = call->work;
    log->query.follows &= !has_ended;
    log->stored_bytes = live.stored_bytes;
    if (log->query.offset < log->stored_bytes) {
        advance(call);
    } else if (live.size > 0) {
        log->end = log->query.follows ? log->end : log->query.offset + (int64_t)live.size;
        send_bytes(call, live.data, live.size);
    } else {
        await_news(call);
    }
}

/* Before the answer starts. A job that has succeeded no longer has its document. */
static bool check_query(struct call *call, struct live_log live, const struct result *result)
{
    struct log_transfer *log = call->work;
    const char *lane = log->query.lane;
    bool lists_lanes = result->outcome.lanes || result->summary.state == JOB_SUCCEEDED;
    if (lane && (lists_lanes ? !json_object_get(result->outcome.lanes, lane) : live.lacks_lane)) {
        error_record(&log->err, ERROR_NOT_FOUND, "job \"%s\" has no lane \"%s\"", call->id, lane);
        return error_in_field(&log->err, "lane");
    }
    log->query.checks_lane = false;
    return log->query.attempt == 0 || live.is_attempts_view ||
           !job_state_is_final(result->summary.state) ||
           error_set(&log->err, ERROR_NOT_FOUND, "job \"%s\" has no attempt %" PRId64, call->id,
                     live.attempt);
}

static redis_done on_log;

/* Starts the answer, no further than `tail` from the log's end. */
static void start(struct call *call, struct live_log live, const struct result *result)
{
    struct log_query *query = &((struct log_transfer *)call->work)->query;
    int64_t tail = parameter_value(call, "tail");
    if (tail > 0 && live.is_attempts_view) {
        if (query->offset < live.stored_bytes) {
            /* Only a read from there tells how much Redis has. */
            query->offset = live.stored_bytes;
            state_log(call->services->state, call->project, call->id, query, on_log, call);
            return;
        }
        int64_t size = query->offset + (int64_t)live.size;
        if (live.stored_bytes < 0) {
            g_bytes_unref(result_log(result, query->lane, query->stream, &size));
        }
        query->offset = MAX(parameter_value(call, "offset"), size - tail);
    }
    g_autofree char *offset = g_strdup_printf("%" PRId64, query->offset);
    http_request_add_header(call->request, "Mayfly-Log-Offset", offset);
    call_stream(call, "application/octet-stream", HTTP_LENGTH_UNKNOWN, on_pull);
}

static void on_log(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct call *call = context;
    struct log_transfer *log = call->work;
    CLEANUP(stored_job_clear) struct stored_job job = {0};
    struct live_log live = state_log_read(reply);
    if (failure || !stored_job_read(&job, live.view, call->id, &log->err) ||
        (!call->is_streaming && !check_query(call, live, &job.result))) {
        call_fail(call, failure ?: &log->err);
        return;
    }
    bool has_ended = job_state_is_final(job.result.summary.state);
    log->query.attempt = live.attempt;
    g_free(log->token);
    log->token = g_strdup(job.result.token);
    if (!call->is_streaming) {
        start(call, live, &job.result);
    } else if (!live.is_attempts_view) {
        (has_ended ? call_end : await_news)(call);
    } else if (live.stored_bytes < 0) {
        use_final(call, &job.result);
    } else {
        use_live(call, live, has_ended);
    }
}

static void advance(struct call *call)
{
    struct log_transfer *log = call->work;
    if (log->query.offset >= log->end || log->room == 0) {
        call_end(call);
    } else if (log->query.offset < log->stored_bytes) {
        pool_run(call->services->pool, fetch_segment, on_segment, call);
    } else {
        state_log(call->services->state, call->project, call->id, &log->query, on_log, call);
    }
}

void logs_send(struct call *call)
{
    struct log_transfer *log = call_start_work(call, sizeof *log, clear_transfer);
    if (!call_reserve(call, LOG_SEGMENT_BYTES / 4, &log->err)) {
        call_fail(call, &log->err);
        return;
    }
    log->query = (struct log_query){
        .stream = (enum log_stream)parameter_value(call, "stream"),
        .lane = http_request_parameter(call->request, "lane"),
        .checks_lane = true,
        .follows = parameter_value(call, "follow"),
        .offset = parameter_value(call, "offset"),
        .attempt = parameter_value(call, "attempt"),
    };
    log->room = parameter_value(call, "length") ?: INT64_MAX;
    log->end = call->deadline_ms = INT64_MAX;
    call_watch(call, "job");
    call_watch(call, "log");
    advance(call);
}
