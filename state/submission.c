#include "state/submission.h"

#include <string.h>

#include "lib/digest/digest.h"
#include "lib/wire/guest.h"
#include "lib/wire/gvisor.h"

static int64_t memory_on_host(const struct job *job)
{
    int64_t bytes = job->limits.memory_bytes;
    return job->runtime == RUNTIME_MICROVM  ? guest_host_bytes(bytes)
           : job->runtime == RUNTIME_GVISOR ? bytes + GVISOR_MEMORY_BYTES
                                            : bytes;
}

struct size job_size(const struct job *job)
{
    return (struct size){job->limits.cpu_millis, memory_on_host(job), job->limits.disk_bytes,
                         RUNTIME_BIT(job->runtime)};
}

/* Consumes an object, and gives its keys with spaces between; NULL if it has none. */
static char *join_keys(json_t *set)
{
    GString *text = g_string_new(NULL);
    for (void *at = json_object_iter(set); at; at = json_object_iter_next(set, at)) {
        g_string_append_printf(text, "%s ", json_object_iter_key(at));
    }
    json_decref(set);
    return g_string_free(text, text->len == 0);
}

struct job_digest job_digest_read(const struct redis_reply *reply)
{
    struct job_digest digest = {0};
    memcpy(digest.bytes, redis_text(reply), MIN(redis_size(reply), sizeof digest.bytes));
    return digest;
}

/* Takes the document. */
static void fill_in(struct submission *submission, const struct job *job, GBytes *document,
                    const uint8_t *digest)
{
    *submission = (struct submission){
        .id = g_strdup(job->id),
        .queue = g_strdup(job->queue),
        .template = g_strdup(job->template),
        .labels = json_object_size(job->labels) ? json_dumps(job->labels, JSON_COMPACT) : NULL,
        .sources = job->inputs ? join_keys(job_sources(job)) : NULL,
        .secrets = job->inputs || job->secrets || job->lanes ? join_keys(job_secrets(job)) : NULL,
        .webhook = g_strdup(job->webhook),
        .priority = job->priority,
        .size = job_size(job),
        .delay_ms = job->delay_ms,
        .run_at_ms = job->run_at_ms,
        .expires_ms = job->expires_ms,
        .at_most_once = job->at_most_once,
        .concurrency = job->concurrency,
        .document = document,
        .digest = g_bytes_new(digest, sizeof(struct job_digest)),
    };
    submission->concurrency.key = g_strdup(job->concurrency.key);
}

bool submission_init(struct submission *submission, struct job *job, const struct project *project,
                     struct error *err)
{
    g_autoptr(GBytes) written = job_pack(job, err);
    struct job before = *job;
    project_fill_job(project, job);
    if (!written || !project_check_job(project, job, err)) {
        return false;
    }
    bool is_same = before.runtime == job->runtime &&
                   memcmp(&before.limits, &job->limits, sizeof before.limits) == 0;
    GBytes *document = is_same ? g_bytes_ref(written) : job_pack(job, err);
    if (document) {
        struct digest digest =
            digest_of(g_bytes_get_data(written, NULL), g_bytes_get_size(written));
        fill_in(submission, job, document, digest.bytes);
    }
    return document != NULL;
}

bool submission_init_again(struct submission *submission, const struct job *job,
                           const struct job_digest *digest, struct error *err)
{
    GBytes *document = job_pack(job, err);
    if (document) {
        fill_in(submission, job, document, digest->bytes);
    }
    return document != NULL;
}

/* A pipeline's steps' jobs, or else the job itself. */
static struct submission *job_at(const struct submission *submission, size_t index)
{
    return submission->steps ? &submission->steps[index].job : (struct submission *)submission;
}

void submission_pin(struct submission *submission, const char *digests)
{
    g_auto(GStrv) each = digests && *digests ? g_strsplit(digests, ",", PIPELINE_MAX_STEPS) : NULL;
    for (size_t i = 0; each && i < MAX(submission->step_count, 1) && each[i]; i++) {
        if (*each[i]) {
            struct submission *job = job_at(submission, i);
            g_free(job->template);
            job->template = g_strconcat("sha256:", each[i], NULL);
        }
    }
}

char *submission_pins(const struct submission *submission)
{
    if (!submission->steps && !strchr(submission->template, ':')) {
        return NULL;
    }
    GString *text = g_string_new(NULL);
    size_t count = MAX(submission->step_count, 1);
    for (size_t i = 0; i < count; i++) {
        const char *colon = strchr(job_at(submission, i)->template, ':');
        g_string_append_printf(text, "%s%s", i > 0 ? "," : "", colon ? colon + 1 : "");
    }
    return g_string_free(text, text->len < count);
}

struct summary submission_summary(const struct submission *job)
{
    int64_t due_ms = MAX(job->accepted_ms + job->delay_ms + MIN(job->delay_ms, 1), job->run_at_ms);
    return (struct summary){
        .id = job->id,
        .state = JOB_QUEUED,
        .reason = REASON_NONE,
        .exit_code = FIELD_NONE,
        .queue = job->queue,
        .created_ms = job->accepted_ms,
        .due_ms = due_ms > job->accepted_ms ? due_ms : 0,
    };
}

/* NOLINTNEXTLINE(misc-no-recursion): a step has no steps */
void submission_clear(struct submission *submission)
{
    for (size_t i = 0; i < submission->step_count; i++) {
        g_bytes_unref(submission->steps[i].plan);
        g_ptr_array_unref(submission->steps[i].pages);
        submission_clear(&submission->steps[i].job);
    }
    g_free(submission->steps);
    g_free(submission->id);
    g_free(submission->queue);
    g_free(submission->template);
    free(submission->labels);
    g_free(submission->sources);
    g_free(submission->webhook);
    g_free(submission->trace);
    g_free(submission->secrets);
    g_free((char *)submission->concurrency.key);
    g_bytes_unref(submission->document);
    g_bytes_unref(submission->digest);
    *submission = (struct submission){0};
}
