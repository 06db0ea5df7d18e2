#include "state/attempts.h"

#include "state/scripts.h"

void state_add_attempt(struct redis_words *words, struct attempt attempt)
{
    redis_add_text(words, attempt.project);
    redis_add_text(words, attempt.id);
    redis_add_text(words, attempt.token);
}

void state_claim(struct state *state, const struct claim_request *request, redis_done *done,
                 void *context)
{
    struct redis_words *words = state_words(state);
    redis_add_text(words, request->worker.text);
    redis_add_text(words, request->run);
    redis_add_text(words, request->token.text);
    redis_add_number(words, request->lease_ms);
    redis_add_number(words, request->most_jobs);
    redis_add_number(words, request->most_ahead);
    redis_add_text(words, request->queues);
    state_add_size(words, request->whole);
    state_add_size(words, request->room);
    state_add_size(words, request->all_room);
    for (size_t i = 0; i < request->elder_count; i++) {
        redis_add_number(words, request->elders[i].age_ms);
        state_add_size(words, request->elders[i].size);
    }
    state_run(state, SCRIPT_CLAIM, words, done, context);
}

struct claim_reply state_claim_reply(const struct redis_reply *reply)
{
    return (struct claim_reply){redis_number(redis_at(reply, 0)), redis_at(reply, 1),
                                redis_number(redis_at(reply, 2))};
}

struct claim state_claim_read(const struct redis_reply *item)
{
    return (struct claim){
        .attempt = {redis_text(redis_at(item, 0)), redis_text(redis_at(item, 1)),
                    redis_text(redis_at(item, 2))},
        .number = redis_number(redis_at(item, 3)),
        .generation = redis_number(redis_at(item, 4)),
        .earlier_failures = redis_number(redis_at(item, 5)),
        .serial = redis_number(redis_at(item, 6)),
        .digest = job_digest_read(redis_at(item, 7)),
        .template = redis_text(redis_at(item, 8)),
        .document = redis_text(redis_at(item, 9)),
        .document_size = redis_size(redis_at(item, 9)),
        .waited_ms = redis_number(redis_at(item, 10)),
        .trace = redis_text(redis_at(item, 11)),
        .is_ahead = redis_number(redis_at(item, 12)),
    };
}

void state_renew(struct state *state, const char *run, const struct attempt *attempts, size_t count,
                 int64_t lease_ms, redis_done *done, void *context)
{
    struct redis_words *words = state_words(state);
    redis_add_text(words, run);
    redis_add_number(words, lease_ms);
    for (size_t i = 0; i < count; i++) {
        state_add_attempt(words, attempts[i]);
    }
    state_run(state, SCRIPT_RENEW, words, done, context);
}

enum standing state_renew_read(const struct redis_reply *reply, size_t index)
{
    const char *word = redis_text(redis_at(reply, index));
    return g_str_equal(word, "held")        ? STANDING_HELD
           : g_str_equal(word, "cancelled") ? STANDING_CANCELLED
           : g_str_equal(word, "lost")      ? STANDING_LOST
                                            : STANDING_UNKNOWN;
}

void state_rejoin(struct state *state, const struct reclaim *reclaims, size_t count,
                  int64_t lease_ms, redis_done *done, void *context)
{
    struct redis_words *words = state_words(state);
    redis_add_number(words, lease_ms);
    for (size_t i = 0; i < count; i++) {
        const struct claim *claim = &reclaims[i].claim;
        redis_add_text(words, claim->attempt.project);
        redis_add_text(words, claim->attempt.token);
        redis_add_number(words, claim->number);
        redis_add_number(words, claim->earlier_failures);
        redis_add_number(words, claim->serial);
        redis_add_number(words, reclaims[i].age_ms);
        redis_add_text(words, claim->template);
        redis_add_bytes(words, reclaims[i].job.document);
        state_add_submission(words, &reclaims[i].job);
    }
    state_run(state, SCRIPT_REJOIN, words, done, context);
}

static void add_ending(struct redis_words *words, const struct ending *ending)
{
    static const char *const verdicts[] = {[VERDICT_FINISHED] = "finished",
                                           [VERDICT_LOST] = "lost",
                                           [VERDICT_RETURNED] = "returned",
                                           [VERDICT_UNSTARTED] = "unstarted"};
    const char *reason = ending->reason == REASON_NONE ? "" : reason_names[ending->reason];
    g_autofree char *cause = g_utf8_make_valid(ending->cause ?: "", -1);
    state_add_attempt(words, ending->attempt);
    redis_add_text(words, verdicts[ending->verdict]);
    redis_add_number(words, ending->was_cancelled);
    redis_add_number(words, ending->pause_ms);
    redis_add_text(words, ending->verdict == VERDICT_FINISHED ? reason : cause);
    redis_add_number(words, ending->exit_code);
    redis_add_bytes(words, ending->outcome);
    redis_add_bytes(words, ending->tails[LOG_STDOUT]);
    redis_add_bytes(words, ending->tails[LOG_STDERR]);
    redis_add_text(words, ending->work.text);
    redis_add_number(words, ending->ahead_ms);
    redis_add_number(words, ending->ago_ms);
}

void state_finish(struct state *state, const struct ending *endings, size_t count, redis_done *done,
                  void *context)
{
    struct redis_words *words = state_words(state);
    for (size_t i = 0; i < count; i++) {
        add_ending(words, &endings[i]);
    }
    state_run(state, SCRIPT_FINISH, words, done, context);
}

void state_log_append(struct state *state, struct attempt attempt, const struct log_piece *piece,
                      redis_done *done, void *context)
{
    struct redis_words *words = state_words(state);
    state_add_attempt(words, attempt);
    redis_add_text(words, piece->log.text);
    redis_add_number(words, piece->start);
    redis_add_number(words, piece->offset);
    redis_add_bytes(words, piece->bytes);
    state_run(state, SCRIPT_LOG_APPEND, words, done, context);
}

void state_progress(struct state *state, struct attempt attempt, const json_t *progress,
                    redis_done *done, void *context)
{
    g_autofree char *text = json_dumps(progress, JSON_COMPACT);
    struct redis_words *words = state_words(state);
    state_add_attempt(words, attempt);
    redis_add_text(words, text);
    state_run(state, SCRIPT_PROGRESS, words, done, context);
}

void state_upkeep(struct state *state, const struct announcement *announcement, redis_done *done,
                  void *context)
{
    struct redis_words *words = state_words(state);

    redis_add_text(words, announcement->worker);
    redis_add_text(words, announcement->report);
    state_add_size(words, announcement->whole);
    redis_add_text(words, announcement->base_template);
    state_run(state, SCRIPT_UPKEEP, words, done, context);
}

struct upkeep state_upkeep_read(const struct redis_reply *reply)
{
    return (struct upkeep){redis_text(redis_at(reply, 0)), redis_number(redis_at(reply, 1))};
}
