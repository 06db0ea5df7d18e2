#include "state/keeping.h"

#include "state/scripts.h"

void state_sweep_turn(struct state *state, int64_t interval_ms, redis_done *done, void *context)
{
    struct redis_words *words = state_words(state);
    redis_add_number(words, interval_ms);
    state_run(state, SCRIPT_SWEEP_TURN, words, done, context);
}

void state_marks(struct state *state, redis_done *done, void *context)
{
    state_run(state, SCRIPT_MARKS, state_words(state), done, context);
}

struct marks state_marks_read(const struct redis_reply *reply)
{
    return (struct marks){redis_number(redis_at(reply, 0)), redis_number(redis_at(reply, 1)),
                          redis_number(redis_at(reply, 2)), redis_at(reply, 3)};
}

struct partition_mark partition_mark_read(const struct redis_reply *item)
{
    return (struct partition_mark){redis_text(redis_at(item, 0)),
                                   (int32_t)redis_number(redis_at(item, 1)),
                                   redis_number(redis_at(item, 2))};
}

void state_attempts_in_use(struct state *state, const struct attempt *attempts, size_t count,
                           redis_done *done, void *context)
{
    struct redis_words *words = state_words(state);
    for (size_t i = 0; i < count; i++) {
        state_add_attempt(words, attempts[i]);
    }
    state_run(state, SCRIPT_IN_USE, words, done, context);
}

void state_projects(struct state *state, redis_done *done, void *context)
{
    state_run(state, SCRIPT_PROJECTS_READ, state_words(state), done, context);
}

void state_projects_read(void *names, const struct redis_reply *reply)
{
    char **list = *(char ***)names = g_new0(char *, redis_count(reply) + 1);
    for (size_t i = 0; i < redis_count(reply); i++) {
        list[i] = g_strdup(redis_text(redis_at(reply, i)));
    }
}

void state_fleet(struct state *state, redis_done *done, void *context)
{
    state_run(state, SCRIPT_OWNER, state_words(state), done, context);
}

void state_restore(struct state *state, const char *project, GBytes *const *records, size_t count,
                   redis_done *done, void *context)
{
    struct redis_words *words = state_words(state);
    redis_add_text(words, project);
    for (size_t i = 0; i < count; i++) {
        redis_add_bytes(words, records[i]);
    }
    state_run(state, SCRIPT_RESTORE, words, done, context);
}

static struct redis_words *found_words(struct state *state, const char *fleet, bool is_recovery)
{
    struct redis_words *words = state_words(state);
    redis_add_text(words, fleet);
    redis_add_number(words, is_recovery);
    return words;
}

void state_found(struct state *state, const char *fleet, const char *const *paused,
                 redis_done *done, void *context)
{
    struct redis_words *words = found_words(state, fleet, true);
    for (; paused && *paused; paused++) {
        redis_add_text(words, *paused);
    }
    state_run(state, SCRIPT_FOUND, words, done, context);
}

void state_found_first(struct state *state, const char *fleet, redis_done *done, void *context)
{
    state_run(state, SCRIPT_FOUND, found_words(state, fleet, false), done, context);
}
