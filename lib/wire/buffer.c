#include "lib/wire/buffer.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#define CAPACITY_MIN 256

void buffer_clear(struct buffer *buffer)
{
    free(buffer->memory);
    *buffer = (struct buffer){0};
}

void buffer_trim(struct buffer *buffer)
{
    if (buffer_size(buffer) == 0) {
        buffer_clear(buffer);
    }
}

size_t buffer_size(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

const uint8_t *buffer_bytes(const struct buffer *buffer)
{
    return buffer->memory ? buffer->memory + buffer->start : (const uint8_t *)"";
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    assert(size <= buffer_size(buffer));
    buffer->start += size;
    if (buffer->start == buffer->end) {
        buffer->start = buffer->end = 0;
    }
}

uint8_t *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (buffer->memory && buffer->capacity - buffer->end >= size) {
        return buffer->memory + buffer->end;
    }
    size_t used = buffer_size(buffer);
    /* As much slack as was moved, so that each byte is moved about once. */
    size_t wanted = 2 * used + size + CAPACITY_MIN;
    if (!buffer->memory || buffer->capacity < wanted) {
        buffer->memory = realloc(buffer->memory, wanted);
        buffer->capacity = wanted;
    }
    if (!buffer->memory) {
        abort();
    }
    memmove(buffer->memory, buffer->memory + buffer->start, used);
    buffer->start = 0;
    buffer->end = used;
    return buffer->memory + used;
}

void buffer_commit(struct buffer *buffer, size_t size)
{
    assert(size <= buffer->capacity - buffer->end);
    buffer->end += size;
}

void buffer_put(struct buffer *buffer, const void *data, size_t size)
{
    if (size > 0) {
        memcpy(buffer_reserve(buffer, size), data, size);
        buffer_commit(buffer, size);
    }
}

static void put_integer(struct buffer *buffer, uint64_t value, size_t width)
{
    uint8_t *bytes = buffer_reserve(buffer, width);
    for (size_t i = width; i-- > 0; value >>= 8) {
        bytes[i] = (uint8_t)value;
    }
    buffer_commit(buffer, width);
}

void buffer_put_u8(struct buffer *buffer, uint8_t value)
{
    put_integer(buffer, value, sizeof value);
}

void buffer_put_u16(struct buffer *buffer, uint16_t value)
{
    put_integer(buffer, value, sizeof value);
}

void buffer_put_u32(struct buffer *buffer, uint32_t value)
{
    put_integer(buffer, value, sizeof value);
}

void buffer_put_u64(struct buffer *buffer, uint64_t value)
{
    put_integer(buffer, value, sizeof value);
}

void buffer_put_string(struct buffer *buffer, const char *text)
{
    buffer_put(buffer, text, strlen(text) + 1);
}

static const uint8_t *take(struct cursor *cursor, size_t size)
{
    if (cursor->overrun || size > cursor->left) {
        cursor->overrun = true;
        return NULL;
    }
    const uint8_t *bytes = cursor->next;
    cursor->next += size;
    cursor->left -= size;
    return bytes;
}

static uint64_t take_integer(struct cursor *cursor, size_t width)
{
    const uint8_t *bytes = take(cursor, width);
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < width; i++) {
        value = value << 8 | bytes[i];
    }
    return value;
}

uint8_t cursor_u8(struct cursor *cursor)
{
    return (uint8_t)take_integer(cursor, sizeof(uint8_t));
}

uint16_t cursor_u16(struct cursor *cursor)
{
    return (uint16_t)take_integer(cursor, sizeof(uint16_t));
}

uint32_t cursor_u32(struct cursor *cursor)
{
    return (uint32_t)take_integer(cursor, sizeof(uint32_t));
}

uint64_t cursor_u64(struct cursor *cursor)
{
    return take_integer(cursor, sizeof(uint64_t));
}

const char *cursor_string(struct cursor *cursor)
{
    size_t length = cursor->left > 0 ? strnlen((const char *)cursor->next, cursor->left) : 0;
    const uint8_t *bytes = take(cursor, length + 1);
    return bytes ? (const char *)bytes : "";
}

bool cursor_finished(const struct cursor *cursor)
{
    return !cursor->overrun && cursor->left == 0;
}
