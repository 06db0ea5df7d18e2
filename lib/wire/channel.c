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

void channel_trim(struct channel *channel)
{
    buffer_trim(&channel->received);
    buffer_trim(&channel->unsent);
}

static void put_header(struct channel *channel, enum frame_type type, uint32_t stream, size_t size)
{
    assert(size <= FRAME_PAYLOAD_MAX);
    buffer_put_u8(&channel->unsent, FRAME_VERSION);
    buffer_put_u8(&channel->unsent, (uint8_t)type);
    buffer_put_u16(&channel->unsent, 0);
    buffer_put_u32(&channel->unsent, stream);
    buffer_put_u32(&channel->unsent, (uint32_t)size);
}

void channel_send(struct channel *channel, enum frame_type type, uint32_t stream,
                  const void *payload, size_t size)
{
    put_header(channel, type, stream, size);
    buffer_put(&channel->unsent, payload, size);
}

void channel_send_number(struct channel *channel, enum frame_type type, uint32_t stream,
                         uint32_t number)
{
    put_header(channel, type, stream, sizeof number);
    buffer_put_u32(&channel->unsent, number);
}

ssize_t channel_send_read(struct channel *channel, uint32_t stream, int fd, size_t most)
{
    /* The bytes go straight to their place, and the header is then put in front of them. */
    uint8_t *room = buffer_reserve(&channel->unsent, FRAME_HEADER_SIZE + most);
    ssize_t count = read(fd, room + FRAME_HEADER_SIZE, most);
    if (count > 0) {
        put_header(channel, FRAME_DATA, stream, (size_t)count);
        buffer_commit(&channel->unsent, (size_t)count);
    }
    return count;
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

bool frame_number(const struct frame *frame, uint32_t most, uint32_t *number, struct error *err)
{
    struct cursor cursor = frame_cursor(frame);
    *number = cursor_u32(&cursor);
    return (cursor_finished(&cursor) && *number <= most) ||
           error_set(err, ERROR_INVALID, "a frame of type %u has a wrong number", frame->type);
}
