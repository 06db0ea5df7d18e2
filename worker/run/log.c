#include "worker/run/log.h"

#include <inttypes.h>
#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/loop/alarm.h"
#include "state/objects.h"

/* A short job ends before this, and never sends Redis its log twice. */
#define LIVE_DELAY_MS 20

/* A noisy job's live updates are spaced out, to spare Redis. */
#define LIVE_BYTES_PER_MS (8 * KIB)

#define RETRY_MS SECOND_MS
#define MOST_PENDING_BYTES (2 * LOG_SEGMENT_BYTES)
#define MOST_END_BYTES MIB

/* Counted by reference, since calls to Redis and threads outlive job_log_free(). */
struct job_log {
    const struct worker_services *services;
    struct attempt attempt; /* owns its text */
    struct log_name name;
    const struct job_log_events *events; /* NULL once it is freed */
    void *context;

    int64_t start_limit, end_limit; /* how much of the stream's start and end is kept */
    GByteArray *end;                /* the newest of what came past the start's limit */
    int64_t past_start;             /* how much that was in all */

    int64_t stored;      /* bytes in the object store */
    GByteArray *pending; /* the bytes after those */
    GByteArray *recent;  /* at least the last RESULT_TAIL_BYTES */
    bool is_closed, is_backed_up;

    GBytes *segment; /* on its way to the store */
    bool is_segment_stored;
    struct error err;
    struct alarm *retry;

    int64_t
        published; /* Redis has the bytes from `stored` to here; -1 if it has not even `stored` */
    bool is_publishing;
    int64_t live_delay_ms;
    struct alarm *live;
};

static void clear(void *pointer)
{
    struct job_log *log = pointer;
    g_free((char *)log->attempt.project);
    g_free((char *)log->attempt.id);
    g_free((char *)log->attempt.token);
    g_byte_array_unref(log->end);
    g_byte_array_unref(log->pending);
    g_byte_array_unref(log->recent);
    g_bytes_unref(log->segment);
}

static void release(struct job_log **log)
{
    g_rc_box_release_full(*log, clear);
}

static int64_t size_of(const struct job_log *log)
{
    return log->stored + log->pending->len;
}

/* Where the part that Redis should hold ends. */
static int64_t live_end(const struct job_log *log)
{
    return MIN(size_of(log), log->stored + LOG_SEGMENT_BYTES);
}

static void plan_publishing(struct job_log *log)
{
    if (!log->is_closed && !log->is_publishing && log->published < live_end(log) &&
        !alarm_is_set(log->live)) {
        alarm_set(log->live, log->live_delay_ms);
    }
}

static void on_published(void *context, const struct redis_reply *reply, const struct error *err)
{
    CLEANUP(release) struct job_log *log = context;
    log->is_publishing = false;
    log->live_delay_ms = err ? RETRY_MS : log->live_delay_ms;
    log->published = redis_number(reply) == 1 ? log->published : -1;
    if (log->events) {
        plan_publishing(log);
    }
}

static void publish(void *context)
{
    struct job_log *log = context;
    int64_t offset = MAX(log->published, log->stored);
    int64_t size = live_end(log) - offset;
    g_autoptr(GBytes) bytes =
        g_bytes_new(log->pending->data + (offset - log->stored), (size_t)size);
    log->published = offset + size;
    log->is_publishing = true;
    log->live_delay_ms = LIVE_DELAY_MS + size / LIVE_BYTES_PER_MS;
    state_log_append(log->services->state, log->attempt,
                     &(struct log_piece){log->name, log->stored, offset, bytes}, on_published,
                     g_rc_box_acquire(log));
}

static void put_segment(void *context)
{
    struct job_log *log = context;
    log->is_segment_stored =
        log_segment_put(log->services->store, log->attempt, log->name,
                        log->stored / LOG_SEGMENT_BYTES, log->segment, &log->err);
}

static void advance(struct job_log *log);

static void on_segment_put(void *context)
{
    CLEANUP(release) struct job_log *log = context;
    if (!log->events) {
        return;
    }
    if (!log->is_segment_stored) {
        log->events->held_up(log->context, &log->err);
        alarm_set(log->retry, RETRY_MS);
        return;
    }
    guint size = (guint)g_bytes_get_size(log->segment);
    g_clear_pointer(&log->segment, g_bytes_unref);
    g_byte_array_remove_range(log->pending, 0, size);
    log->stored += size;
    log->published = -1;
    if (log->is_closed && log->pending->len == 0) {
        log->events->stored(log->context);
    } else {
        advance(log);
    }
}

static void store_segment(void *context)
{
    struct job_log *log = context;
    pool_run(log->services->threads, put_segment, on_segment_put, g_rc_box_acquire(log));
}

static void advance(struct job_log *log)
{
    if (!log->segment && (log->is_closed || log->pending->len >= LOG_SEGMENT_BYTES)) {
        log->segment = g_bytes_new(log->pending->data, MIN(log->pending->len, LOG_SEGMENT_BYTES));
        store_segment(log);
    }
    plan_publishing(log);
    bool is_backed_up = log->pending->len >= MOST_PENDING_BYTES;
    if (!log->is_closed && is_backed_up != log->is_backed_up) {
        log->is_backed_up = is_backed_up;
        log->events->backed_up(log->context, is_backed_up);
    }
}

struct job_log *job_log_new(const struct worker_services *services, struct attempt attempt,
                            struct log_name name, int64_t limit_bytes,
                            const struct job_log_events *events, void *context)
{
    struct job_log *log = g_rc_box_new(struct job_log);
    int64_t end_limit = MIN(limit_bytes / 2, MOST_END_BYTES);
    *log = (struct job_log){
        .services = services,
        .attempt = {g_strdup(attempt.project), g_strdup(attempt.id), g_strdup(attempt.token)},
        .name = name,
        .events = events,
        .context = context,
        .start_limit = limit_bytes - end_limit,
        .end_limit = end_limit,
        .end = g_byte_array_new(),
        .pending = g_byte_array_sized_new(1),
        .recent = g_byte_array_sized_new(1),
        .retry = alarm_new(services->base, store_segment, log),
        .live_delay_ms = LIVE_DELAY_MS,
        .live = alarm_new(services->base, publish, log),
    };
    return log;
}

void job_log_free(struct job_log *log)
{
    if (log) {
        log->events = NULL;
        alarm_free(log->retry);
        alarm_free(log->live);
        release(&log);
    }
}

/* Drops old bytes only once there are twice too many, so that each is moved once at most. */
static void keep_last(GByteArray *array, int64_t count, const uint8_t *data, size_t size)
{
    g_byte_array_append(array, data, (guint)size);
    if (array->len > 2 * count) {
        g_byte_array_remove_range(array, 0, array->len - (guint)count);
    }
}

static void append(struct job_log *log, const void *data, size_t size)
{
    g_byte_array_append(log->pending, data, (guint)size);
    keep_last(log->recent, RESULT_TAIL_BYTES, data, size);
}

void job_log_add(struct job_log *log, const void *data, size_t size)
{
    size_t kept = MIN(size, (size_t)(log->start_limit - size_of(log)));
    append(log, data, kept);
    keep_last(log->end, log->end_limit, (const uint8_t *)data + kept, size - kept);
    log->past_start += (int64_t)(size - kept);
    advance(log);
}

bool job_log_close(struct job_log *log)
{
    log->is_closed = true;
    alarm_cancel(log->live);
    int64_t kept = MIN(log->past_start, log->end_limit);
    if (kept < log->past_start) {
        g_autofree char *mark = g_strdup_printf(
            "\n[mayfly: %" PRId64 " bytes cut here; raise limits.logs]\n", log->past_start - kept);
        append(log, mark, strlen(mark));
    }
    if (kept > 0) {
        append(log, log->end->data + log->end->len - kept, (size_t)kept);
    }
    /* A short log is stored with the result, as its own tail. */
    if (size_of(log) <= RESULT_TAIL_BYTES || log->pending->len == 0) {
        return true;
    }
    advance(log);
    return false;
}

struct log_extent job_log_extent(const struct job_log *log)
{
    return (struct log_extent){size_of(log), log->past_start > log->end_limit};
}

GBytes *job_log_tail(const struct job_log *log)
{
    size_t size = MIN(log->recent->len, RESULT_TAIL_BYTES);
    return g_bytes_new(log->recent->data + log->recent->len - size, size);
}
