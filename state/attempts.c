#include "state/attempts.h"

#include "state/scripts.h"

static void add_attempt(GPtrArray *words, struct attempt attempt)
{
    redis_add_text(words, attempt.project);
    redis_add_text(words, attempt.id);
    redis_add_text(words, attempt.token);
}

void state_claim(struct state *state, const struct claim_request *request, redis_done *done,
                 void *context)
{
    GPtrArray *words = state_words(state);
    redis_add_text(words, request->worker.text);
    redis_add_text(words, request->token.text);
    redis_add_number(words, request->lease_ms);
    redis_add_number(words, request->most_jobs);
    state_add_size(words, request->whole);
    state_add_size(words, request->room);
    state_add_size(words, request->all_room);
    for (size_t i = 0; i < request->elder_count; i++) {
        redis_add_number(words, request->elders[i].age_ms);
        state_add_size(words, request->elders[i].size);
    }
    state_run(state, SCRIPT_CLAIM, words, done, context);
}

struct claim state_claim_read(const struct redis_reply *item)
{
    return (struct claim){
        .attempt = {redis_text(redis_at(item, 0)), redis_text(redis_at(item, 1)),
                    redis_text(redis_at(item, 2))},
        .number = redis_number(redis_at(item, 3)),
        .template = redis_text(redis_at(item, 4)),
        .document = redis_text(redis_at(item, 5)),
        .document_size = redis_size(redis_at(item, 5)),
    };
}

void state_renew(struct state *state, const struct attempt *attempts, size_t count,
                 int64_t lease_ms, redis_done *done, void *context)
{
    GPtrArray *words = state_words(state);
    redis_add_number(words, lease_ms);
    for (size_t i = 0; i < count; i++) {
        add_attempt(words, attempts[i]);
    }
    state_run(state, SCRIPT_RENEW, words, done, context);
}

static void add_ending(GPtrArray *words, const struct ending *ending)
{
    add_attempt(words, ending->attempt);
    switch (ending->verdict) {
    case VERDICT_FINISHED:
        redis_add_text(words, "finished");
        redis_add_text(words, ending->reason == REASON_NONE ? "" : reason_names[ending->reason]);
        redis_add_number(words, ending->exit_code);
        redis_add_bytes(words, ending->outcome);
        redis_add_bytes(words, ending->tails[LOG_STDOUT]);
        redis_add_bytes(words, ending->tails[LOG_STDERR]);
        break;
    case VERDICT_LOST: {
        g_autofree char *cause = g_utf8_make_valid(ending->cause, -1);
        redis_add_text(words, "lost");
        redis_add_text(words, cause);
        break;
    }
    case VERDICT_UNSTARTED:
        redis_add_text(words, "unstarted");
        break;
    }
}

void state_finish(struct state *state, const struct ending *endings, size_t count, redis_done *done,
                  void *context)
{
    GPtrArray *words = state_words(state);
    for (size_t i = 0; i < count; i++) {
        add_ending(words, &endings[i]);
    }
    state_run(state, SCRIPT_FINISH, words, done, context);
}

void state_log_append(struct state *state, struct attempt attempt, const struct log_piece *piece,
                      redis_done *done, void *context)
{
    GPtrArray *words = state_words(state);
    add_attempt(words, attempt);
    redis_add_text(words, log_stream_names[piece->stream]);
    redis_add_number(words, piece->start);
    redis_add_number(words, piece->offset);
    redis_add_bytes(words, piece->bytes);
    state_run(state, SCRIPT_LOG_APPEND, words, done, context);
}

void state_upkeep(struct state *state, struct size whole, const char *base_template,
                  redis_done *done, void *context)
{
    GPtrArray *words = state_words(state);
    redis_add_text(words, DEFAULT_PROJECT);
    state_add_size(words, whole);
    redis_add_text(words, base_template);
    state_run(state, SCRIPT_UPKEEP, words, done, context);
}
