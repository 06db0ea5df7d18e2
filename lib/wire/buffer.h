/* Bytes in wire order: one queue to write them to, one bounds-checked cursor to parse them with. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A queue of bytes that grows as needed. All zeroes is an empty one. Integers are big-endian. */
struct buffer {
    uint8_t *memory;
    size_t start;
    size_t end;
    size_t capacity;
};

void buffer_clear(struct buffer *buffer);

/* Frees its memory if it is empty. */
void buffer_trim(struct buffer *buffer);

size_t buffer_size(const struct buffer *buffer);

/* The front of the queue. Stays valid until something is next put or reserved. */
const uint8_t *buffer_bytes(const struct buffer *buffer);
void buffer_consume(struct buffer *buffer, size_t size);

/* Room for `size` bytes at the back; buffer_commit() says how many of them were filled. */
uint8_t *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_commit(struct buffer *buffer, size_t size);

void buffer_put(struct buffer *buffer, const void *data, size_t size);
void buffer_put_u8(struct buffer *buffer, uint8_t value);
void buffer_put_u16(struct buffer *buffer, uint16_t value);
void buffer_put_u32(struct buffer *buffer, uint32_t value);
void buffer_put_u64(struct buffer *buffer, uint64_t value);

/* The text and its terminating zero. */
void buffer_put_string(struct buffer *buffer, const char *text);

/* A read past the end gives 0 or "" and sets `overrun`, so that a parser checks once, at its end.
 */
struct cursor {
    const uint8_t *next;
    size_t left;
    bool overrun;
};

uint8_t cursor_u8(struct cursor *cursor);
uint16_t cursor_u16(struct cursor *cursor);
uint32_t cursor_u32(struct cursor *cursor);
uint64_t cursor_u64(struct cursor *cursor);

/* Borrowed from the cursor's bytes. */
const char *cursor_string(struct cursor *cursor);

/* Whether exactly the bytes that were there have been read. */
bool cursor_finished(const struct cursor *cursor);
