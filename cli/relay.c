#include "cli/relay.h"

#include <inttypes.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/member.h"
#include "cli/report.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/base/units.h"

#define PIECE_BYTES (64 * KIB)
#define FIRST_LOOK_MS 50
#define LONGEST_LOOK_MS SECOND_MS
#define REPLACEMENT_CHARACTER "\xEF\xBF\xBD"

/* The copy of one stream of one attempt. */
struct copy {
    struct api *api;
    const struct subject *job;
    struct relay relay;
    const char *stream;
    int fd;
    int64_t offset;
    struct api_outage outage;
    struct error err;
};

static bool write_bytes(struct copy *copy, const void *data, size_t size)
{
    if (fd_write_all(copy->fd, data, size, &copy->err)) {
        return true;
    }
    /* Ctrl-C ends a pipeline's other commands too, and that must not overtake the cancel. */
    if (copy->err.errnum == EPIPE && copy->relay.interrupt) {
        interrupt_settle(copy->relay.interrupt);
    }
    return terminal_end_if_unread(&copy->err) || error_wrap(&copy->err, "copy %s", copy->stream);
}

static bool emit(struct copy *copy, const void *data, size_t size)
{
    int64_t offset = copy->offset;
    copy->offset += (int64_t)size;
    if (!copy->relay.as_json) {
        return write_bytes(copy, data, size);
    }
    g_autofree char *encoded = g_base64_encode(data, size);
    json_auto_t *piece = json_pack("{ss sI ss sI ss}", "job", copy->job->id, "attempt",
                                   (json_int_t)copy->relay.attempt, "stream", copy->stream,
                                   "offset", (json_int_t)offset, "base64", encoded);
    terminal_json(piece);
    return terminal_flush(&copy->err);
}

/* The whole log, if a final job's result holds it unchanged, which saves a request; or NULL. */
static const char *whole_tail(const json_t *job, int64_t attempt, const char *stream)
{
    const json_t *extent = json_object_get(json_object_get(job, "logs"), stream);
    const char *tail = member_text(job, stream);
    /* A job that ended while it waited has a result that no attempt wrote. */
    bool ran = *tail || json_is_integer(json_object_get(job, "exit_code"));
    bool whole = state_is_final(job) && member_number(job, "attempt") == attempt && ran && extent &&
                 member_number(extent, "size") == (int64_t)strlen(tail) &&
                 !strstr(tail, REPLACEMENT_CHARACTER);
    return whole ? tail : NULL;
}

static bool fetch_rest(struct copy *copy)
{
    g_autoptr(GString) path = g_string_new("");
    g_string_printf(path, "/v1/jobs/%s/logs?stream=%s&attempt=%" PRId64 "&offset=%" PRId64 "%s",
                    copy->job->id, copy->stream, copy->relay.attempt, copy->offset,
                    copy->relay.follow ? "&follow=true" : "");
    if (copy->relay.lane) {
        g_string_append_printf(path, "&lane=%s", copy->relay.lane);
    }
    struct http_call call = {
        .method = "GET", .url = path->str, .silence_ms = copy->relay.follow ? 0 : 2 * MINUTE_MS};
    struct http_client *client = api_start(copy->api, &call, &copy->err);
    int64_t started_us = g_get_monotonic_time();
    char piece[PIECE_BYTES];
    size_t got;
    while (client && http_client_read(client, piece, sizeof piece, &got, &copy->err)) {
        if (got == 0 || !emit(copy, piece, got)) {
            return got == 0;
        }
        copy->outage = (struct api_outage){0};
    }
    /* A quiet job's connection can outlive one outage and meet the next with no byte between. */
    if (client && g_get_monotonic_time() - started_us > 5 * G_TIME_SPAN_SECOND) {
        copy->outage = (struct api_outage){0};
    }
    return false;
}

static bool copy_stream(struct copy *copy)
{
    const char *tail = copy->relay.lane
                           ? NULL
                           : whole_tail(copy->job->reply.json, copy->relay.attempt, copy->stream);
    if (tail) {
        return *tail == '\0' || emit(copy, tail, strlen(tail));
    }
    while (!fetch_rest(copy)) {
        /* The job ended before this attempt could start, or has too many to keep them all. */
        if (copy->err.kind == ERROR_NOT_FOUND && copy->relay.onwards &&
            !g_str_equal(copy->err.field, "lane")) {
            return true;
        }
        if (!api_retry(copy->api, &copy->outage, &copy->err)) {
            return false;
        }
    }
    return true;
}

static void *copy_on_thread(void *copy)
{
    return copy_stream(copy) ? copy : NULL;
}

static bool copy_side_by_side(struct copy *here, struct copy *aside, struct error *err)
{
    CLEANUP(api_drop) struct api *second = aside->api = api_copy(here->api);
    GThread *thread = g_thread_new(aside->stream, copy_on_thread, aside);
    bool here_ok = copy_stream(here);
    bool aside_ok = g_thread_join(thread) != NULL;
    *err = here_ok ? aside->err : here->err;
    return here_ok && aside_ok;
}

static bool copy_attempt(struct api *api, const struct subject *job, struct relay relay,
                         struct error *err)
{
    struct copy copies[] = {
        {api, job, relay, relay.only ?: "stdout", .fd = STDOUT_FILENO},
        {api, job, relay, "stderr", .fd = STDERR_FILENO},
    };
    if (relay.follow && !relay.only && !state_is_final(job->reply.json)) {
        return copy_side_by_side(&copies[0], &copies[1], err);
    }
    for (size_t i = 0; i < (relay.only ? 1 : G_N_ELEMENTS(copies)); i++) {
        if (!copy_stream(&copies[i])) {
            *err = copies[i].err;
            return false;
        }
    }
    return true;
}

static bool has_more_after(const struct subject *job, int64_t attempt)
{
    return !state_is_final(job->reply.json) || member_number(job->reply.json, "attempt") > attempt;
}

static bool note_ending(struct api *api, const struct subject *job, int64_t number,
                        struct error *err)
{
    CLEANUP(api_reply_clear) struct api_reply history = {0};
    if (!subject_attempts(api, job, &history, err)) {
        return false;
    }
    const char *due = member_text(job->reply.json, "due_at");
    bool is_latest = member_number(job->reply.json, "attempt") == number;
    size_t index;
    const json_t *attempt;
    json_array_foreach (json_object_get(history.json, "attempts"), index, attempt) {
        if (member_number(attempt, "attempt") == number) {
            g_autofree char *ending = report_attempt(attempt);
            cli_note("%s%s%s", ending, is_latest && *due ? "; the next is due at " : "",
                     is_latest ? due : "");
        }
    }
    return true;
}

/* Returns once the job is final or the attempt after `number` has started. */
static bool await_next(struct api *api, struct subject *job, int64_t number, struct error *err)
{
    if (has_more_after(job, number) && !subject_refresh(api, job, 0, err)) {
        return false;
    }
    if (has_more_after(job, number) && !note_ending(api, job, number, err)) {
        return false;
    }
    /* The server holds an answer for a job's end, but not for an attempt's start. */
    for (int64_t look_ms = FIRST_LOOK_MS;
         !state_is_final(job->reply.json) && member_number(job->reply.json, "attempt") <= number;
         look_ms = MIN(2 * look_ms, LONGEST_LOOK_MS)) {
        if (!subject_refresh(api, job, look_ms, err)) {
            return false;
        }
    }
    return true;
}

bool relay_logs(struct api *api, struct subject *job, struct relay relay, struct error *err)
{
    bool is_coming = relay.follow && g_str_equal(member_text(job->reply.json, "state"), "queued");
    relay.attempt = relay.attempt ?: member_number(job->reply.json, "attempt") + is_coming;
    if (relay.attempt == 0) {
        return true;
    }
    while (copy_attempt(api, job, relay, err)) {
        if (relay.onwards && !await_next(api, job, relay.attempt, err)) {
            return false;
        }
        if (!relay.onwards || !has_more_after(job, relay.attempt)) {
            return true;
        }
        cli_note("attempt %" PRId64 " has started", ++relay.attempt);
    }
    return false;
}
