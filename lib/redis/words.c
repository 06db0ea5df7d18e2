/* What commands are made of. */
#include <inttypes.h>
#include <string.h>

#include "lib/redis/redis.h"

GPtrArray *redis_words(void)
{
    return g_ptr_array_new_full(16, (GDestroyNotify)g_bytes_unref);
}

static GBytes *word_from(const char *text)
{
    return g_bytes_new(text, strlen(text));
}

void redis_add_text(GPtrArray *words, const char *text)
{
    g_ptr_array_add(words, word_from(text ?: ""));
}

void redis_add_number(GPtrArray *words, int64_t number)
{
    char text[24];
    g_snprintf(text, sizeof text, "%" PRId64, number);
    redis_add_text(words, text);
}

void redis_add_bytes(GPtrArray *words, GBytes *bytes)
{
    g_ptr_array_add(words, bytes ? g_bytes_ref(bytes) : word_from(""));
}

void redis_script_init(struct redis_script *script, char *source)
{
    script->source = source;
    script->sha1 = g_compute_checksum_for_string(G_CHECKSUM_SHA1, source, -1);
}

void redis_script_clear(struct redis_script *script)
{
    g_free(script->source);
    g_free(script->sha1);
}
