#include "state/blob_hints.h"

#include <string.h>

#include "schemas/template.h"
#include "state/scripts.h"

static const char *hex_of(const char *blob)
{
    return blob + strlen(DIGEST_PREFIX);
}

void state_hint_blob(struct state *state, const struct copy *copy, redis_done *done, void *context)
{
    struct redis_words *words = state_words_about(state, copy->project, copy->digest.text);
    redis_add_text(words, copy->name.text);
    state_run(state, SCRIPT_BLOB_NOTE, words, done, context);
}

void state_blob_hints(struct state *state, const char *project, const char *const *blobs,
                      size_t count, redis_done *done, void *context)
{
    struct redis_words *words = state_words(state);
    redis_add_text(words, project);
    for (size_t i = 0; i < count; i++) {
        redis_add_text(words, hex_of(blobs[i]));
    }
    state_run(state, SCRIPT_BLOBS_READ, words, done, context);
}

char *blob_hint_read(const struct redis_reply *item, const char *project, const char *blob)
{
    struct copy copy = {.project = project};
    g_strlcpy(copy.digest.text, hex_of(blob), sizeof copy.digest.text);
    g_strlcpy(copy.name.text, redis_text(item), sizeof copy.name.text);
    return *copy.name.text ? copy_key(&copy) : NULL;
}
