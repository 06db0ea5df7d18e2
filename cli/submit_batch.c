/* `mayfly submit` for a batch, in memory that does not grow with it. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/batch_parts.h"
#include "cli/commands.h"
#include "cli/submit.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/id.h"

#define PART_MAX_JOBS 2000
#define PART_ENOUGH_BYTES (2 * MIB)

/* How long a job from a slow pipe waits for others. The first ones decide what is resumed. */
#define LINGER_MS 200
#define FIRST_LINGER_MS SECOND_MS

static void sender_clear(struct batch_sender *sender)
{
    progress_clear(&sender->progress);
    bookmark_clear(&sender->bookmark);
    api_free(sender->api);
    g_free(sender->id);
}

/* Reads to the end, and names each bad job. Sets *total to the number of all. */
static bool check_all(struct batch_sender *sender, int64_t *total, struct error *err)
{
    struct job_file *file = sender->file;
    sender->progress = progress_start("checking", file->name, file->size_bytes);
    struct file_job job;
    enum reading reading;
    for (*total = 0; (reading = job_file_next(file, DEADLINE_NONE, &job, err)) == READING_GOT;
         ++*total) {
        if (!job.json) {
            batch_note_bad_job(sender, err);
        }
        file_job_clear(&job);
        progress_add(&sender->progress, (size_t)(file->reader.read_bytes - sender->progress.done));
    }
    progress_clear(&sender->progress);
    if (reading == READING_ENDED && sender->bad_jobs > 0) {
        return error_set(err, ERROR_INVALID,
                         "%s: nothing was submitted; bad jobs: %" PRId64 " of %" PRId64, file->name,
                         sender->bad_jobs, *total);
    }
    return reading == READING_ENDED;
}

/* Replaces the part's jobs. It stays empty only at the end of the file. */
static bool read_part(struct batch_sender *sender, int64_t linger_ms, GArray *part,
                      struct error *err)
{
    g_array_set_size(part, 0);
    int64_t deadline_ms = DEADLINE_NONE;
    for (size_t bytes = 0; part->len < PART_MAX_JOBS && bytes < PART_ENOUGH_BYTES;) {
        struct file_job job;
        enum reading reading = job_file_next(sender->file, deadline_ms, &job, err);
        if (reading != READING_GOT) {
            return reading != READING_FAILED;
        }
        if (!job.json) {
            batch_note_bad_job(sender, err);
            file_job_clear(&job);
            continue;
        }
        deadline_ms = MIN(deadline_ms, clock_boot_ms() + linger_ms);
        bytes += strlen(job.json);
        g_array_append_val(part, job);
    }
    return true;
}

/* Call it when as much has been read as can be before the first job is sent. */
static bool choose_id(struct batch_sender *sender, const struct submit_options *options,
                      struct error *err)
{
    const struct census *read = &sender->file->census;
    if (read->distinct == 0) {
        return error_set(err, ERROR_INVALID, "%s: holds no job%s", sender->file->name,
                         sender->bad_jobs > 0 ? " that can be submitted" : "");
    }
    sender->api = api_new(err);
    bool may_resume = !options->batch_id && !options->is_new;
    if (!sender->api ||
        (may_resume && !bookmark_find(sender->api, &sender->bookmark, read, &sender->id, err))) {
        return false;
    }
    if (sender->id) {
        cli_note("continuing batch %s, whose submit did not finish; no job is added twice (--new "
                 "starts another batch)",
                 sender->id);
    }
    sender->id = sender->id ?: g_strdup(options->batch_id ?: id_new().text);
    return true;
}

/* Leaves the batch open on the server, and its first part read. */
static bool begin(struct batch_sender *sender, const struct submit_options *options, GArray *part,
                  struct error *err)
{
    struct job_file *file = sender->file;
    int64_t total = -1;
    if (file->can_rewind && !(check_all(sender, &total, err) && choose_id(sender, options, err) &&
                              job_file_rewind(file, err))) {
        return false;
    }
    if (!read_part(sender, FIRST_LINGER_MS, part, err) ||
        (!file->can_rewind && !choose_id(sender, options, err))) {
        return false;
    }
    sender->progress = progress_start("submitting", file->name, total);
    sender->progress.counts_jobs = true;
    bookmark_offer(&sender->bookmark, (const struct file_job *)(void *)part->data, part->len);
    return batch_set_intake(sender, "open", true, err);
}

static bool send_parts(struct batch_sender *sender, GArray *part, struct error *err)
{
    while (part->len > 0) {
        if (!batch_send_part(sender, part, err) || !read_part(sender, LINGER_MS, part, err)) {
            return false;
        }
    }
    return batch_set_intake(sender, "closed", true, err);
}

/* The id comes first, so that the batch can be followed or cancelled meanwhile. */
static bool send_all(struct batch_sender *sender, const struct submit_options *options,
                     GArray *part, struct error *err)
{
    if (sender->as_json) {
        printf("{\"id\":\"%s\",\"jobs\":[", sender->id);
    } else if (!options->waits) {
        terminal_line("%s", sender->id);
    }
    bool is_sent = terminal_flush(err) && send_parts(sender, part, err);
    progress_clear(&sender->progress);
    if (sender->as_json) {
        puts("]}");
    }
    if (is_sent && sender->bad_jobs > 0) {
        return error_set(err, ERROR_INVALID, "%s: bad jobs: %" PRId64 "; mend them",
                         sender->file->name, sender->bad_jobs);
    }
    return is_sent && terminal_flush(err);
}

int submit_batch(struct job_file *file, const struct submit_options *options)
{
    CLEANUP(sender_clear)
    struct batch_sender sender = {.file = file, .as_json = options->as_json && !options->waits};
    if (!options->batch_id) {
        bookmark_init(&sender.bookmark, options->path);
    }
    g_autoptr(GArray) part = g_array_new(false, false, sizeof(struct file_job));
    g_array_set_clear_func(part, file_job_clear);
    struct error err;
    if (!begin(&sender, options, part, &err)) {
        return submit_fail(options, &err);
    }
    /* The bookmark goes last: a command that is interrupted while it waits is continued too. */
    CLEANUP(subject_clear) struct subject batch = {sender.id, .kind = SUBJECT_BATCH};
    if (send_all(&sender, options, part, &err) &&
        (!options->waits || submit_await(sender.api, &batch, options->as_json, &err)) &&
        batch_set_intake(&sender, "closed", false, &err)) {
        return options->waits ? subject_exit_status(&batch) : EXIT_SUCCESS;
    }
    int status = submit_fail(options, &err);
    if (err.kind == ERROR_CONFLICT) {
        return options->waits ? EXIT_CANCELLED : status;
    }
    cli_note("batch %s has taken %" PRId64 " of these jobs; the same command continues it",
             sender.id, sender.taken_jobs);
    return status;
}
