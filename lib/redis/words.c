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

void redis_library_init(struct redis_library *library, const char *prefix, const char *code)
{
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, code, -1);
    library->name = g_strdup_printf("%s_%.16s", prefix, digest);
    char *source = g_strdup_printf("#!lua name=%s\nlocal LIBRARY = '%s'\n%s", library->name,
                                   library->name, code);
    library->source = g_bytes_new_take(source, strlen(source));
}

void redis_library_clear(struct redis_library *library)
{
    g_free(library->name);
    g_bytes_unref(library->source);
}
