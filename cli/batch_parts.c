#include "cli/batch_parts.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/listing.h"
#include "lib/base/cleanup.h"

#define MAX_REFUSALS_IN_A_ROW 100
#define SHORTEST_QUOTA_PAUSE_MS 20
#define LONGEST_QUOTA_PAUSE_MS SECOND_MS

/* Whoever cancelled the batch may have missed the part that was on its way. */
static bool heed_cancel(struct batch_sender *sender, const json_t *batch, struct error *err)
{
    if (!g_str_equal(member_text(batch, "intake"), "stopped")) {
        return true;
    }
    progress_clear(&sender->progress);
    g_autoptr(GString) filter = g_string_new("");
    listing_filter(filter, "batch", sender->id);
    return listing_steer(sender->api, "cancel", filter, api_call_patiently, err) >= 0 &&
           error_set(err, ERROR_CONFLICT, "batch %s has been cancelled", sender->id);
}

bool batch_set_intake(struct batch_sender *sender, const char *intake, bool keeps_bookmark,
                      struct error *err)
{
    struct bookmark *bookmark = &sender->bookmark;
    json_auto_t *change = json_pack("{ss}", "intake", intake);
    if (keeps_bookmark && bookmark->source) {
        g_autofree char *sample =
            g_base64_encode((const guchar *)bookmark->sample->str, bookmark->sample->len);
        json_object_set_new(change, "source", json_string(bookmark->source));
        json_object_set_new(change, "sample", json_string(sample));
        bookmark->has_changed = false;
    }
    CLEANUP(subject_clear) struct subject batch = {sender->id, .kind = SUBJECT_BATCH};
    return subject_change(sender->api, &batch, change, err) &&
           heed_cancel(sender, batch.reply.json, err);
}

/* It may have been cancelled, closed by a twin of this command, or lost by Redis. */
static bool keep_open(struct batch_sender *sender, struct error *err)
{
    CLEANUP(subject_clear) struct subject batch = {sender->id, .kind = SUBJECT_BATCH};
    if (!subject_refresh(sender->api, &batch, 0, err) && err->kind != ERROR_NOT_FOUND) {
        return false;
    }
    bool is_open = g_str_equal(member_text(batch.reply.json, "intake"), "open");
    return (is_open && !sender->bookmark.has_changed) ||
           (heed_cancel(sender, batch.reply.json, err) &&
            batch_set_intake(sender, "open", true, err));
}

void batch_note_bad_job(struct batch_sender *sender, const struct error *err)
{
    progress_clear(&sender->progress);
    cli_note("%s", err->message);
    sender->bad_jobs++;
}

/* A made id depends on what the job says, so that lines may be added, moved and removed. */
static void append_id(GString *text, const char *batch_id, const struct file_job *job)
{
    if (job->own_id) {
        g_string_append(text, job->own_id);
        return;
    }
    uint64_t halves[2];
    memcpy(halves, job->sighting.fingerprint.bytes, sizeof halves);
    g_string_append_printf(text, "%s-%016" PRIx64 "%04" PRIx64, batch_id,
                           GUINT64_FROM_BE(halves[0]), GUINT64_FROM_BE(halves[1]) >> 48);
    if (job->sighting.count > 1) {
        g_string_append_printf(text, "-%" PRIu32, job->sighting.count);
    }
}

/* The jobs are text already, and ids need no escaping. */
static bool post(const struct batch_sender *sender, const struct file_job *jobs, size_t count,
                 struct error *err)
{
    g_autoptr(GString) body = g_string_new("");
    g_string_printf(body, "{\"id\":\"%s\",\"jobs\":[", sender->id);
    for (const struct file_job *job = jobs; job < jobs + count; job++) {
        g_string_append(body, job > jobs ? ",{" : "{");
        if (!job->own_id) {
            append_id(g_string_append(body, "\"id\":\""), sender->id, job);
            g_string_append(body, "\",");
        }
        g_string_append(body, job->json + strlen("{"));
    }
    g_string_append(body, "]}");
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    return api_call_with_text(sender->api, "POST", "/v1/jobs/batch", body->str, &reply, err);
}

static void note_taken(struct batch_sender *sender, const struct file_job *jobs, size_t count)
{
    g_autoptr(GString) id = g_string_new("");
    for (size_t i = 0; sender->as_json && i < count; i++) {
        append_id(g_string_truncate(id, 0), sender->id, &jobs[i]);
        printf("%s{\"id\":\"%s\"", sender->taken_jobs > 0 || i > 0 ? "," : "", id->str);
        if (!sender->file->document) {
            printf(",\"line\":%zu", jobs[i].place);
        }
        putchar('}');
    }
    sender->taken_jobs += (int64_t)count;
    sender->refusals_in_a_row = 0;
    sender->window = MIN(2 * sender->window, SIZE_MAX / 2);
    progress_add(&sender->progress, count);
}

/* Takes the "jobs[3]" off the server's field and message, and gives its number; or SIZE_MAX. */
static size_t take_index(struct error *err)
{
    if (!g_str_has_prefix(err->field, "jobs[")) {
        return SIZE_MAX;
    }
    char *rest;
    size_t index = g_ascii_strtoull(err->field + strlen("jobs["), &rest, 10);
    size_t length = (size_t)(rest - err->field) + strspn(rest, "].");
    g_autofree char *field = g_strdup(err->field + length);
    const char *cause = err->message + (strncmp(err->message, err->field, length) ? 0 : length);
    error_record(err, err->kind, "%s", cause + strspn(cause, ": "));
    g_strlcpy(err->field, field, sizeof err->field);
    return index;
}

static bool note_refused(struct batch_sender *sender, const struct file_job *job, struct error *err)
{
    job_file_blame(sender->file, job->place, err);
    batch_note_bad_job(sender, err);
    bookmark_withdraw(&sender->bookmark, job);
    return ++sender->refusals_in_a_row < MAX_REFUSALS_IN_A_ROW ||
           (keep_open(sender, err) &&
            error_set(err, ERROR_INVALID, "the server has refused %d jobs in a row",
                      MAX_REFUSALS_IN_A_ROW));
}

static void wait_for_room(struct batch_sender *sender, int64_t *pause_ms, const struct error *err)
{
    if (!sender->has_met_quota) {
        progress_clear(&sender->progress);
        cli_note("sending the jobs as room comes free: %s", err->message);
        sender->has_met_quota = true;
    }
    *pause_ms = CLAMP(2 * *pause_ms, SHORTEST_QUOTA_PAUSE_MS, LONGEST_QUOTA_PAUSE_MS);
    g_usleep((gulong)*pause_ms * 1000);
    progress_add(&sender->progress, 0);
}

/*
 * A request is taken whole or not at all. So the window narrows until what it holds fits the quota,
 * or ends before a refused job, and widens again with each success.
 */
bool batch_send_part(struct batch_sender *sender, const GArray *jobs, struct error *err)
{
    struct api_outage outage = {0};
    int64_t pause_ms = 0;
    for (size_t done = 0; done < jobs->len;) {
        const struct file_job *next = &g_array_index(jobs, struct file_job, done);
        size_t count = MIN(sender->window ?: SIZE_MAX, jobs->len - done);
        bookmark_offer(&sender->bookmark, next, count);
        if (!keep_open(sender, err)) {
            return false;
        }
        if (post(sender, next, count, err)) {
            note_taken(sender, next, count);
            done += count;
            outage = (struct api_outage){0};
            pause_ms = 0;
            continue;
        }
        size_t refused = take_index(err);
        if (refused < count) {
            sender->window = MAX(refused, 1);
            done += refused == 0;
            if (refused == 0 && !note_refused(sender, next, err)) {
                return false;
            }
        } else if (err->kind == ERROR_OVER_QUOTA) {
            sender->window = MAX(count / 2, 1);
            if (count == 1) {
                wait_for_room(sender, &pause_ms, err);
            }
        } else if (!api_retry(sender->api, &outage, err)) {
            return false;
        }
    }
    return true;
}
