#include "state/admission.h"

#include "state/scripts.h"

void state_reserve(struct state *state, struct submissions some, redis_done *done, void *context)
{
    struct redis_words *words = state_words_about(state, some.project, some.batch);
    redis_add_bytes(words, some.jobs->has_head_start ? some.jobs->document : NULL);
    state_add_series(words, some.jobs, some.count);
    state_run(state, SCRIPT_RESERVE, words, done, context);
}

bool state_reserve_read(const struct redis_reply *reply, struct submissions some, size_t *at_fault,
                        struct error *err)
{
    if (!state_reply_is_ok(reply, err)) {
        *at_fault = (size_t)redis_number(redis_at(reply, 2));
        g_strlcpy(err->field, redis_text(redis_at(reply, 3)), sizeof err->field);
        return false;
    }
    struct submission *job = some.jobs;
    for (size_t i = 2; i < redis_count(reply); i += 2) {
        const char *mark = redis_text(redis_at(reply, i));
        for (; *mark && job < some.jobs + some.count; mark++, job++) {
            job->reservation = *mark == 'n'   ? RESERVATION_NEW
                               : *mark == 'u' ? RESERVATION_UNSENT
                                              : RESERVATION_KNOWN;
            job->accepted_ms =
                job->reservation == RESERVATION_KNOWN ? 0 : redis_number(redis_at(reply, 1));
            submission_pin(job, redis_text(redis_at(reply, i + 1)));
        }
    }
    return true;
}

void state_withdraw(struct state *state, struct submissions some, redis_done *done, void *context)
{
    struct redis_words *words = state_words(state);
    redis_add_text(words, some.project);
    for (size_t i = 0; i < some.count; i++) {
        if (some.jobs[i].reservation == RESERVATION_NEW) {
            redis_add_text(words, some.jobs[i].id);
        }
    }
    state_run(state, SCRIPT_WITHDRAW, words, done, context);
}

void state_confirm(struct state *state, struct submissions some, redis_done *done, void *context)
{
    struct redis_words *words = state_words_about(state, some.project, some.batch);
    state_add_series(words, some.jobs, some.count);
    state_run(state, SCRIPT_CONFIRM, words, done, context);
}

static struct redis_words *admit_words(struct state *state,
                                       const struct partition_position *position, int64_t bound)
{
    struct redis_words *words = state_words(state);
    redis_add_text(words, position->project);
    redis_add_text(words, position->strand.queue);
    redis_add_text(words, priority_names[position->strand.priority]);
    redis_add_number(words, bound);
    redis_add_text(words, position->topic);
    redis_add_number(words, position->partition);
    redis_add_number(words, position->offset);
    return words;
}

static void add_arrival(struct redis_words *words, const struct arrival *arrival)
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
    struct redis_words *words =
        admit_words(state, &(struct partition_position){.project = some.project}, 0);
    for (size_t i = 0; i < some.count; i++) {
        add_arrival(words, &(struct arrival){.timestamp_ms = some.jobs[i].accepted_ms,
                                             .batch = (char *)some.batch,
                                             .job = some.jobs[i]});
    }
    state_run(state, SCRIPT_ADMIT, words, done, context);
}

void state_admit(struct state *state, const struct partition_position *position, int64_t bound,
                 const struct arrival *arrivals, size_t count, redis_done *done, void *context)
{
    struct redis_words *words = admit_words(state, position, bound);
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
