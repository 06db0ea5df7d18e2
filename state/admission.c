#include "state/admission.h"

#include "state/scripts.h"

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
    redis_add_text(words, position->strand.queue);
    redis_add_text(words, priority_names[position->strand.priority]);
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
