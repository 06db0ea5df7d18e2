#include "state/admission.h"

#include "lib/digest/digest.h"
#include "state/scripts.h"

/* Enough of SHA-256 to tell two documents under one id apart. */
#define DOCUMENT_DIGEST_BYTES 16

struct size job_size(const struct job *job)
{
    return (struct size){job->limits.cpu_millis, job->limits.memory_bytes, job->limits.disk_bytes};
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
        .size = job_size(job),
        .document = document,
        .digest = g_bytes_new(digest.bytes, DOCUMENT_DIGEST_BYTES),
    };
    return true;
}

void submission_clear(struct submission *submission)
{
    g_free(submission->id);
    g_free(submission->queue);
    g_free(submission->template);
    free(submission->labels);
    g_bytes_unref(submission->document);
    g_bytes_unref(submission->digest);
    *submission = (struct submission){0};
}

static void add_submission(GPtrArray *words, const struct submission *job)
{
    redis_add_text(words, job->id);
    redis_add_bytes(words, job->digest);
    redis_add_text(words, job->queue);
    redis_add_text(words, job->labels);
    redis_add_text(words, job->template);
    state_add_size(words, job->size);
}

void state_reserve(struct state *state, struct submissions some, redis_done *done, void *context)
{
    GPtrArray *words = state_words(state);
    redis_add_text(words, some.project);
    redis_add_text(words, some.batch);
    for (size_t i = 0; i < some.count; i++) {
        add_submission(words, &some.jobs[i]);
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
    }
    state_run(state, SCRIPT_CONFIRM, words, done, context);
}

static GPtrArray *admit_words(struct state *state, const struct partition_position *position,
                              int64_t bound, const struct arrival *last)
{
    GPtrArray *words = state_words(state);
    redis_add_text(words, position->project);
    redis_add_text(words, position->queue);
    redis_add_number(words, bound);
    redis_add_text(words, position->topic);
    redis_add_number(words, position->partition);
    redis_add_number(words, position->offset);
    redis_add_number(words, last ? last->offset + 1 : 0);
    redis_add_number(words, last ? last->timestamp_ms : 0);
    return words;
}

static void add_message(GPtrArray *words, int64_t offset, const char *batch, const char *fault,
                        const struct submission *job)
{
    redis_add_number(words, offset);
    redis_add_text(words, batch);
    redis_add_text(words, fault);
    redis_add_bytes(words, job->document);
    add_submission(words, job);
}

void state_admit_directly(struct state *state, struct submissions some, redis_done *done,
                          void *context)
{
    GPtrArray *words =
        admit_words(state, &(struct partition_position){.project = some.project}, 0, NULL);
    for (size_t i = 0; i < some.count; i++) {
        add_message(words, 0, some.batch, NULL, &some.jobs[i]);
    }
    state_run(state, SCRIPT_ADMIT, words, done, context);
}

void state_admit(struct state *state, const struct partition_position *position, int64_t bound,
                 const struct arrival *arrivals, size_t count, redis_done *done, void *context)
{
    GPtrArray *words = admit_words(state, position, bound, count ? &arrivals[count - 1] : NULL);
    for (const struct arrival *arrival = arrivals; count-- > 0; arrival++) {
        add_message(words, arrival->offset, arrival->batch, arrival->fault, &arrival->job);
    }
    state_run(state, SCRIPT_ADMIT, words, done, context);
}

struct admission state_admit_read(const struct redis_reply *reply)
{
    return (struct admission){redis_number(redis_at(reply, 0)), redis_number(redis_at(reply, 1)),
                              redis_number(redis_at(reply, 2))};
}
