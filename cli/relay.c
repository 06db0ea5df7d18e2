#include "cli/relay.h"

#include <inttypes.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/member.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"
#include "lib/base/units.h"

#define PIECE_BYTES (64 * KIB)
#define REPLACEMENT_CHARACTER "\xEF\xBF\xBD"

/* The copy of one stream. */
struct copy {
    struct api *api;
    const struct subject *job;
    struct relay relay;
    const char *stream;
    int fd;
    int64_t attempt, offset;
    struct api_outage outage;
    struct error err;
};

static bool emit(struct copy *copy, const void *data, size_t size)
{
    int64_t offset = copy->offset;
    copy->offset += (int64_t)size;
    if (!copy->relay.as_json) {
        return terminal_write(copy->fd, data, size, &copy->err) ||
               error_wrap(&copy->err, "copy %s", copy->stream);
    }
    g_autofree char *encoded = g_base64_encode(data, size);
    json_auto_t *piece = json_pack("{ss sI ss}", "stream", copy->stream, "offset",
                                   (json_int_t)offset, "base64", encoded);
    terminal_json(piece);
    return terminal_flush(&copy->err);
}

/* The whole log, if a final job's result holds it unchanged, which saves a request; or NULL. */
static const char *whole_tail(const json_t *job, const char *stream)
{
    const json_t *extent = json_object_get(json_object_get(job, "logs"), stream);
    const char *tail = member_text(job, stream);
    bool whole = state_is_final(job) && extent &&
                 member_number(extent, "size") == (int64_t)strlen(tail) &&
                 !strstr(tail, REPLACEMENT_CHARACTER);
    return whole ? tail : NULL;
}

static bool fetch_rest(struct copy *copy)
{
    g_autoptr(GString) path = g_string_new("");
    g_string_printf(path, "/v1/jobs/%s/logs?stream=%s&offset=%" PRId64 "%s", copy->job->id,
                    copy->stream, copy->offset, copy->relay.follow ? "&follow=true" : "");
    if (copy->attempt > 0) {
        g_string_append_printf(path, "&attempt=%" PRId64, copy->attempt);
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
        /* A job that was still queued is now in its first attempt. */
        copy->attempt = MAX(copy->attempt, 1);
        copy->outage = (struct api_outage){0};
    }
    /* A quiet job's connection can outlive one outage and meet the next with no byte between. */
    if (client && g_get_monotonic_time() - started_us > 5 * G_TIME_SPAN_SECOND) {
        copy->outage = (struct api_outage){0};
    }
    return false;
}

static bool move_to_next_attempt(struct copy *copy)
{
    CLEANUP(subject_clear) struct subject job = {.id = copy->job->id};
    if (!subject_refresh(copy->api, &job, 0, &copy->err)) {
        return false;
    }
    int64_t attempt = member_number(job.reply.json, "attempt");
    if (attempt <= copy->attempt) {
        return error_set(&copy->err, ERROR_CONFLICT, "the server refused the job's %s",
                         copy->stream);
    }
    if (copy->offset > 0) {
        cli_note("the job started again (attempt %" PRId64 "), and its %s starts over", attempt,
                 copy->stream);
    }
    copy->attempt = attempt;
    copy->offset = 0;
    return true;
}

static bool copy_stream(struct copy *copy)
{
    const char *tail = whole_tail(copy->job->reply.json, copy->stream);
    if (tail) {
        return *tail == '\0' || emit(copy, tail, strlen(tail));
    }
    copy->attempt = member_number(copy->job->reply.json, "attempt");
    while (!fetch_rest(copy)) {
        bool again = copy->err.kind == ERROR_CONFLICT
                         ? move_to_next_attempt(copy)
                         : api_retry(copy->api, &copy->outage, &copy->err);
        if (!again) {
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

bool relay_logs(struct api *api, const struct subject *job, struct relay relay, struct error *err)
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
