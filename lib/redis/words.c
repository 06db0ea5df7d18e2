/* What commands are made of. */
#include "lib/redis/words.h"

#include <string.h>

#include "lib/redis/redis.h"

struct redis_words *redis_words(void)
{
    struct redis_words words = {g_string_sized_new(500), 0};
    return g_memdup2(&words, sizeof words);
}

void redis_words_free(struct redis_words *words)
{
    g_string_free(words->encoded, true);
    g_free(words);
}

/* Writes backwards from `end`, and returns the start. printf() would take most of a call's time. */
static char *put_digits(char *end, uint64_t number)
{
    do {
        *--end = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    return end;
}

void redis_add_data(struct redis_words *words, const void *data, size_t size)
{
    char head[24] = {[22] = '\r', '\n'};
    char *start = put_digits(head + 22, size);
    *--start = '$';
    g_string_append_len(words->encoded, start, head + sizeof head - start);
    g_string_append_len(words->encoded, data, (gssize)size);
    g_string_append_len(words->encoded, "\r\n", 2);
    words->count++;
}

void redis_add_text(struct redis_words *words, const char *text)
{
    redis_add_data(words, text, text ? strlen(text) : 0);
}

void redis_add_number(struct redis_words *words, int64_t number)
{
    char text[24];
    char *start = put_digits(text + sizeof text, number < 0 ? -(uint64_t)number : (uint64_t)number);
    if (number < 0) {
        *--start = '-';
    }
    redis_add_data(words, start, (size_t)(text + sizeof text - start));
}

void redis_add_bytes(struct redis_words *words, GBytes *bytes)
{
    size_t size = 0;
    const void *data = bytes ? g_bytes_get_data(bytes, &size) : NULL;
    redis_add_data(words, data, size);
}

void redis_add_words(struct redis_words *words, const struct redis_words *more)
{
    g_string_append_len(words->encoded, more->encoded->str, (gssize)more->encoded->len);
    words->count += more->count;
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
