#include "state/outbox.h"

#include "state/scripts.h"

void state_outbox_take(struct state *state, const char *dispatcher, const struct receipt *sent,
                       redis_done *done, void *context)
{
    struct redis_words *words = state_words(state);
    redis_add_text(words, dispatcher);
    redis_add_text(words, sent->position);
    redis_add_number(words, sent->bytes);
    state_run(state, SCRIPT_OUTBOX_TAKE, words, done, context);
}

const struct redis_reply *state_outbox_read(const struct redis_reply *reply,
                                            struct receipt *receipt)
{
    g_strlcpy(receipt->position, redis_text(redis_at(reply, 0)), sizeof receipt->position);
    receipt->bytes = redis_number(redis_at(reply, 1));
    return redis_at(reply, 2);
}

struct outbox_event outbox_event_read(const struct redis_reply *item)
{
    const char *project = redis_text(redis_at(item, 0));
    const struct redis_reply *details = redis_at(item, 2);
    if (g_str_equal(redis_text(redis_at(item, 1)), "finished")) {
        return (struct outbox_event){.project = project,
                                     .trace = redis_text(redis_at(item, 5)),
                                     .view = details,
                                     .steps = redis_text(redis_at(item, 4)),
                                     .original = redis_text(redis_at(item, 3)),
                                     .original_size = redis_size(redis_at(item, 3))};
    }
    const char *id = redis_text(redis_at(details, 0));
    return (struct outbox_event){
        .project = project,
        .trace = redis_text(redis_at(details, 6)),
        .rejection = {*id ? id : NULL, redis_text(redis_at(details, 1)),
                      .origin = {redis_text(redis_at(details, 2)),
                                 redis_number(redis_at(details, 3)),
                                 redis_number(redis_at(details, 4))}},
        .original = redis_text(redis_at(details, 5)),
        .original_size = redis_size(redis_at(details, 5)),
    };
}
