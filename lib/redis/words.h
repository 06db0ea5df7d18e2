/* A command's words, as the protocol has them. Sending consumes them. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct redis_words {
    GString *encoded;
    size_t count;
};

struct redis_words *redis_words(void);
void redis_words_free(struct redis_words *words);

void redis_add_data(struct redis_words *words, const void *data, size_t size);
void redis_add_text(struct redis_words *words, const char *text); /* NULL counts as "" */
void redis_add_number(struct redis_words *words, int64_t number);
void redis_add_bytes(struct redis_words *words, GBytes *bytes); /* NULL counts as empty */
void redis_add_words(struct redis_words *words, const struct redis_words *more);
