#include "state/commands.h"

#include "state/scripts.h"

void state_commands_note(struct state *state, const char *sandbox, json_t *records,
                         redis_done *done, void *context)
{
    struct redis_words *words = state_words(state);
    redis_add_text(words, sandbox);
    redis_add_number(words, COMMANDS_KEPT);
    const char *id;
    json_t *record;
    json_object_foreach (records, id, record) {
        g_autofree char *text = json_dumps(record, JSON_COMPACT);
        redis_add_text(words, id);
        redis_add_text(words, text);
    }
    state_run(state, SCRIPT_COMMANDS_NOTE, words, done, context);
}

void state_commands(struct state *state, const char *sandbox, int64_t id, redis_done *done,
                    void *context)
{
    struct redis_words *words = state_words(state);
    redis_add_text(words, sandbox);
    redis_add_number(words, id);
    state_run(state, SCRIPT_COMMANDS_READ, words, done, context);
}
