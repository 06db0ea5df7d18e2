#include "state/batches.h"

#include "state/scripts.h"

void state_batch_set(struct state *state, const char *project, const char *id,
                     const struct batch_change *change, redis_done *done, void *context)
{
    struct redis_words *words = state_words_about(state, project, id);
    redis_add_number(words, change->intake);
    redis_add_text(words, change->source);
    redis_add_text(words, change->sample);
    state_run(state, SCRIPT_BATCH_INTAKE, words, done, context);
}

void state_bookmarks(struct state *state, const char *project, const char *source, redis_done *done,
                     void *context)
{
    state_run(state, SCRIPT_BOOKMARKS_READ, state_words_about(state, project, source), done,
              context);
}

json_t *state_bookmarks_read(const struct redis_reply *reply)
{
    json_t *list = json_array();
    for (size_t i = 0; i < redis_count(reply); i++) {
        const struct redis_reply *row = redis_at(reply, i);
        json_array_append_new(list, json_pack("{ss ss}", "id", redis_text(redis_at(row, 0)),
                                              "sample", redis_text(redis_at(row, 1))));
    }
    return list;
}
