#include "state/admission.h"

#include "lib/digest/digest.h"
#include "state/scripts.h"
#include <string.h>

struct size job_size(const struct job *job)
{
    return (struct size){job->limits.cpu_millis, job->limits.memory_bytes, job->limits.disk_bytes};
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
        .secrets = job->inputs || job->secrets ? join_keys(job_secrets(job)) : NULL,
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
    struct limits before = job->limits;
    project_fill_job(project, job);
    if (!written || !project_check_job(project, job, err)) {
        return false;
    }
    bool is_same = memcmp(&before, &job->limits, sizeof before) == 0;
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

void submission_pin(struct submission *submission, const char *digest)
{
    if (digest && *digest) {
        g_free(submission->template);
        submission->template = g_strconcat("sha256:", digest, NULL);
    }
}

void submission_clear(struct submission *submission)
{
    g_free(submission->id);
    g_free(submission->queue);
    g_free(submission->template);
    free(submission->labels);
    g_free(submission->sources);
    g_free(submission->webhook);
    g_free(submission->secrets);
    g_free((char *)submission->concurrency.key);
    g_bytes_unref(submission->document);
    g_bytes_unref(submission->digest);
    *submission = (struct submission){0};
}

void state_add_submission(GPtrArray *words, const struct submission *job)
{
    redis_add_text(words, job->id);
    redis_add_bytes(words, job->digest);
    redis_add_number(words, job->generation);
    redis_add_text(words, job->queue);
    redis_add_text(words, priority_names[job->priority]);
    redis_add_text(words, job->labels);
    redis_add_text(words, job->sources);
    redis_add_text(words, job->webhook);
    redis_add_text(words, job->template);
    redis_add_text(words, job->secrets);
    state_add_size(words, job->size);
    redis_add_number(words, job->delay_ms);
    redis_add_number(words, job->run_at_ms);
    redis_add_number(words, job->expires_ms);
    redis_add_number(words, job->at_most_once);
    redis_add_text(words, job->concurrency.key);
    redis_add_number(words, job->concurrency.limit);
    redis_add_number(words, job->concurrency.rate.starts);
    redis_add_number(words, job->concurrency.rate.period_ms);
}

void state_reserve(struct state *state, struct submissions some, redis_done *done, void *context)
{
    GPtrArray *words = state_words(state);
    redis_add_text(words, some.project);
    redis_add_text(words, some.batch);
    for (size_t i = 0; i < some.count; i++) {
        state_add_submission(words, &some.jobs[i]);
    }
    state_run(state, SCRIPT_RESERVE, words, done, context);
}

bool state_reserve_read(const struct redis_reply *reply, struct submissions some,
                        enum reservation *reservations, size_t *at_fault, struct error *err)
{
    if (!state_reply_is_ok(reply, err)) {
        *at_fault = (size_t)redis_number(redis_at(reply, 2));
        g_strlcpy(err->field, redis_text(redis_at(reply, 3)), sizeof err->field);
        return false;
    }
    for (size_t i = 0; i < some.count; i++) {
        const struct redis_reply *item = redis_at(reply, i + 1);
        const char *word = redis_text(redis_at(item, 0));
        submission_pin(&some.jobs[i], redis_text(redis_at(item, 1)));
        reservations[i] = g_str_equal(word, "new")      ? RESERVATION_NEW
                          : g_str_equal(word, "unsent") ? RESERVATION_UNSENT
                                                        : RESERVATION_KNOWN;
    }
    return true;
}

void state_withdraw(struct state *state, struct submissions some,
                    const enum reservation *reservations, redis_done *done, void *context)
{
    GPtrArray *words = state_words(state);
    redis_add_text(words, some.project);
    for (size_t i = 0; i < some.count; i++) {
        if (reservations[i] == RESERVATION_NEW) {
            redis_add_text(words, some.jobs[i].id);
        }
    }
    state_run(state, SCRIPT_WITHDRAW, words, done, context);
}

void state_confirm(struct state *state, struct submissions some, redis_done *done, void *context)
{
    GPtrArray *words = state_words(state);
    redis_add_text(words, some.project);
    redis_add_text(words, some.batch);
    for (size_t i = 0; i < some.count; i++) {
        redis_add_text(words, some.jobs[i].id);
        redis_add_number(words, some.jobs[i].generation);
        redis_add_text(words, priority_names[some.jobs[i].priority]);
    }
    state_run(state, SCRIPT_CONFIRM, words, done, context);
}

static GPtrArray *admit_words(struct state *state, const struct partition_position *position,
                              int64_t bound)
{
    GPtrArray *words = state_words(state);
    redis_add_text(words, position->project);
    redis_add_text(words, position->lane.queue);
    redis_add_text(words, priority_names[position->lane.priority]);
    redis_add_number(words, bound);
    redis_add_text(words, position->topic);
    redis_add_number(words, position->partition);
    redis_add_number(words, position->offset);
    return words;
}

static void add_arrival(GPtrArray *words, const struct arrival *arrival)
{
    redis_add_number(words, arrival->offset);
    redis_add_number(words, arrival->timestamp_ms);
    redis_add_text(words, arrival->batch);
    redis_add_text(words, arrival->fault);
    redis_add_bytes(words, arrival->job.document);
    state_add_submission(words, &arrival->job);
}

void state_admit_directly(struct state *state, struct submissions some, redis_done *done,
                          void *context)
{
    GPtrArray *words = admit_words(state, &(struct partition_position){.project = some.project}, 0);
    for (size_t i = 0; i < some.count; i++) {
        add_arrival(words, &(struct arrival){.batch = (char *)some.batch, .job = some.jobs[i]});
    }
    state_run(state, SCRIPT_ADMIT, words, done, context);
}

void state_admit(struct state *state, const struct partition_position *position, int64_t bound,
                 const struct arrival *arrivals, size_t count, redis_done *done, void *context)
{
    GPtrArray *words = admit_words(state, position, bound);
    for (size_t i = 0; i < count; i++) {
        add_arrival(words, &arrivals[i]);
    }
    state_run(state, SCRIPT_ADMIT, words, done, context);
}

struct admission state_admit_read(const struct redis_reply *reply)
{
    return (struct admission){redis_number(redis_at(reply, 0)), redis_number(redis_at(reply, 1)),
                              redis_number(redis_at(reply, 2))};
}
