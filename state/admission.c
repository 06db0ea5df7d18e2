#include "state/admission.h"

#include "lib/digest/digest.h"
#include "state/scripts.h"

/* Enough of SHA-256 to tell two documents under one id apart. */
#define DOCUMENT_DIGEST_BYTES 16

struct size job_size(const struct job *job)
{
    return (struct size){job->limits.cpu_millis, job->limits.memory_bytes, job->limits.disk_bytes};
}

static char *sources_of(const struct job *job)
{
    json_auto_t *ids = json_object();
    GString *text = g_string_new(NULL);
    const char *path;
    json_t *input;
    json_object_foreach (job->inputs, path, input) {
        const char *id = json_string_value(json_object_get(input, "job"));
        if (id && !json_object_get(ids, id)) {
            json_object_set_new(ids, id, json_true());
            g_string_append_printf(text, "%s ", id);
        }
    }
    return g_string_free(text, text->len == 0);
}

bool submission_init(struct submission *submission, const struct job *job, struct error *err)
{
    GBytes *document = job_pack(job, err);
    if (!document) {
        return false;
    }
    struct digest digest = digest_of(g_bytes_get_data(document, NULL), g_bytes_get_size(document));
    *submission = (struct submission){
        .id = g_strdup(job->id),
        .queue = g_strdup(job->queue),
        .template = g_strdup(job->template),
        .labels = json_object_size(job->labels) ? json_dumps(job->labels, JSON_COMPACT) : NULL,
        .sources = job->inputs ? sources_of(job) : NULL,
        .priority = job->priority,
        .size = job_size(job),
        .delay_ms = job->delay_ms,
        .run_at_ms = job->run_at_ms,
        .expires_ms = job->expires_ms,
        .at_most_once = job->at_most_once,
        .concurrency = job->concurrency,
        .document = document,
        .digest = g_bytes_new(digest.bytes, DOCUMENT_DIGEST_BYTES),
    };
    submission->concurrency.key = g_strdup(job->concurrency.key);
    return true;
}

void submission_clear(struct submission *submission)
{
    g_free(submission->id);
    g_free(submission->queue);
    g_free(submission->template);
    free(submission->labels);
    g_free(submission->sources);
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
    redis_add_text(words, job->template);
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

bool state_reserve_read(const struct redis_reply *reply, enum reservation *reservations,
                        size_t *at_fault, struct error *err)
{
    const char *status = redis_text(redis_at(reply, 0));
    if (!g_str_equal(status, "ok")) {
        enum error_kind kind = g_str_equal(status, "conflict")  ? ERROR_CONFLICT
                               : g_str_equal(status, "invalid") ? ERROR_INVALID
                                                                : ERROR_UNAVAILABLE;
        *at_fault = (size_t)redis_number(redis_at(reply, 1));
        error_record(err, kind, "%s", redis_text(redis_at(reply, 3)));
        g_strlcpy(err->field, redis_text(redis_at(reply, 2)), sizeof err->field);
        return false;
    }
    for (size_t i = 1; i < redis_count(reply); i++) {
        const char *word = redis_text(redis_at(reply, i));
        reservations[i - 1] = g_str_equal(word, "new")      ? RESERVATION_NEW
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
