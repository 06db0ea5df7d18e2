#include "lib/wire/channel.h"

#include <assert.h>
#include <sys/socket.h>

#include "lib/base/cleanup.h"

#define READ_SIZE_FIRST ((size_t)2048)
#define READ_SIZE (2 * FRAME_DATA_MAX)

void channel_clear(struct channel *channel)
{
    fd_close(&channel->fd);
    buffer_clear(&channel->received);
    buffer_clear(&channel->unsent);
}

void channel_send(struct channel *channel, enum frame_type type, uint32_t stream,
                  const void *payload, size_t size)
{
    assert(size <= FRAME_PAYLOAD_MAX);
    buffer_put_u8(&channel->unsent, FRAME_VERSION);
    buffer_put_u8(&channel->unsent, (uint8_t)type);
    buffer_put_u16(&channel->unsent, 0);
    buffer_put_u32(&channel->unsent, stream);
    buffer_put_u32(&channel->unsent, (uint32_t)size);
    buffer_put(&channel->unsent, payload, size);
}

bool channel_flush(struct channel *channel, struct error *err)
{
    struct buffer *unsent = &channel->unsent;
    if (buffer_size(unsent) == 0) {
        return true;
    }
    ssize_t count =
        send(channel->fd, buffer_bytes(unsent), buffer_size(unsent), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0) {
        return errno == EAGAIN || error_from_errno(err, "write to the channel");
    }
    buffer_consume(unsent, (size_t)count);
    return true;
}

bool channel_fill(struct channel *channel, struct error *err)
{
    /* Most channels carry a few small frames in all their life, and never need a large buffer. */
    size_t size = channel->received.capacity == 0 ? READ_SIZE_FIRST : READ_SIZE;
    ssize_t count = recv(channel->fd, buffer_reserve(&channel->received, size), size, MSG_DONTWAIT);
    if (count > 0) {
        buffer_commit(&channel->received, (size_t)count);
        return true;
    }
    if (count == 0 || errno == ECONNRESET) {
        errno = EPIPE;
    }
    return errno == EAGAIN || error_from_errno(err, "read from the channel");
}

bool channel_next(struct channel *channel, struct frame *frame, struct error *err)
{
    struct cursor cursor = {.next = buffer_bytes(&channel->received),
                            .left = buffer_size(&channel->received)};
    uint8_t version = cursor_u8(&cursor);
    uint8_t type = cursor_u8(&cursor);
    uint16_t reserved = cursor_u16(&cursor);
    uint32_t stream = cursor_u32(&cursor);
    uint32_t size = cursor_u32(&cursor);
    *frame = (struct frame){0};
    if (cursor.overrun) {
        return true;
    }
    if (version != FRAME_VERSION) {
        return error_set(err, ERROR_INVALID, "a frame has version %u, not %u", version,
                         FRAME_VERSION);
    }
    if (type == 0 || type >= FRAME_TYPE_LIMIT || reserved != 0 || size > channel->payload_max) {
        return error_set(err, ERROR_INVALID, "a frame of type %u and size %u is malformed", type,
                         size);
    }
    if (size <= cursor.left) {
        *frame = (struct frame){type, stream, cursor.next, size};
        buffer_consume(&channel->received, FRAME_HEADER_SIZE + (size_t)size);
    }
    return true;
}

struct cursor frame_cursor(const struct frame *frame)
{
    return (struct cursor){.next = frame->payload, .left = frame->size};
}
