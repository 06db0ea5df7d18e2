/* Reads a reply. A part that is missing, or of another type, reads as empty or zero. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct redis_reply;

size_t redis_count(const struct redis_reply *array);
const struct redis_reply *redis_at(const struct redis_reply *array, size_t index);

int64_t redis_number(const struct redis_reply *reply);

/* Ends with a NUL, and may hold others. */
const char *redis_text(const struct redis_reply *reply);
size_t redis_size(const struct redis_reply *reply);
