#include "lib/wire/flow.h"

#include <sys/param.h>

#include "lib/base/cleanup.h"

struct outflow outflow_open(uint32_t stream, int fd)
{
    return (struct outflow){.stream = stream, .fd = fd, .credit = FLOW_WINDOW};
}

bool outflow_take_credit(struct outflow *flow, const struct frame *frame, struct error *err)
{
    struct cursor cursor = frame_cursor(frame);
    uint32_t credit = cursor_u32(&cursor);
    if (!cursor_finished(&cursor) || credit > FLOW_WINDOW - flow->credit) {
        return error_set(err, ERROR_INVALID, "stream %u got credit that was not due", flow->stream);
    }
    flow->credit += credit;
    return true;
}

size_t outflow_send(struct outflow *flow, struct channel *channel, const uint8_t *data, size_t size)
{
    size_t total = MIN(size, flow->credit);
    for (size_t sent = 0; sent < total; sent += FRAME_DATA_MAX) {
        channel_send(channel, FRAME_DATA, flow->stream, data + sent,
                     MIN(total - sent, FRAME_DATA_MAX));
    }
    flow->credit -= total;
    return total;
}

bool outflow_wants_to_read(const struct outflow *flow)
{
    return flow->fd >= 0 && flow->credit > 0;
}

void outflow_pump(struct outflow *flow, struct channel *channel)
{
    if (!outflow_wants_to_read(flow)) {
        return;
    }
    AUTO_FREE uint8_t *data = malloc(FRAME_DATA_MAX);
    if (!data) {
        abort();
    }
    ssize_t count = read(flow->fd, data, MIN(flow->credit, FRAME_DATA_MAX));
    if (count > 0) {
        outflow_send(flow, channel, data, (size_t)count);
    } else if (count == 0 || errno != EAGAIN) {
        channel_send(channel, FRAME_END, flow->stream, NULL, 0);
        fd_close(&flow->fd);
    }
}

struct inflow inflow_open(uint32_t stream, int fd)
{
    return (struct inflow){.stream = stream, .fd = fd};
}

void inflow_clear(struct inflow *flow)
{
    fd_close(&flow->fd);
    buffer_clear(&flow->queue);
}

static bool admit(struct inflow *flow, const struct frame *frame, struct error *err)
{
    size_t credit = FLOW_WINDOW - flow->owed - buffer_size(&flow->queue);
    if (flow->ended || frame->size > (frame->type == FRAME_END ? 0 : credit)) {
        return error_set(err, ERROR_INVALID, "stream %u ran past its credit or its end",
                         flow->stream);
    }
    flow->ended = frame->type == FRAME_END;
    return true;
}

bool inflow_receive(struct inflow *flow, const struct frame *frame, struct error *err)
{
    if (!admit(flow, frame, err)) {
        return false;
    }
    buffer_put(&flow->queue, frame->payload, frame->size);
    return true;
}

bool inflow_account(struct inflow *flow, const struct frame *frame, struct error *err)
{
    if (!admit(flow, frame, err)) {
        return false;
    }
    flow->owed += frame->size;
    return true;
}

void inflow_grant(struct inflow *flow, struct channel *channel)
{
    if (flow->owed < FRAME_DATA_MAX || flow->ended) {
        return;
    }
    CLEANUP(buffer_clear) struct buffer payload = {0};
    buffer_put_u32(&payload, (uint32_t)flow->owed);
    channel_send(channel, FRAME_CREDIT, flow->stream, buffer_bytes(&payload),
                 buffer_size(&payload));
    flow->owed = 0;
}

bool inflow_wants_to_write(const struct inflow *flow)
{
    return flow->fd >= 0 && buffer_size(&flow->queue) > 0;
}

void inflow_pump(struct inflow *flow, struct channel *channel)
{
    if (inflow_wants_to_write(flow)) {
        ssize_t count = write(flow->fd, buffer_bytes(&flow->queue), buffer_size(&flow->queue));
        if (count >= 0) {
            buffer_consume(&flow->queue, (size_t)count);
            flow->owed += (size_t)count;
            inflow_grant(flow, channel);
        } else if (errno != EAGAIN) {
            /* No more credit is granted, so the sender stops and the queue keeps its bound. */
            flow->reader_gone = true;
            fd_close(&flow->fd);
        }
    }
    if (flow->ended && buffer_size(&flow->queue) == 0) {
        fd_close(&flow->fd);
    }
}
