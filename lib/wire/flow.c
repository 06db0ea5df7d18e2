#include "lib/wire/flow.h"

#include <sys/param.h>

#include "lib/base/cleanup.h"

struct outflow outflow_open(uint32_t stream, int fd)
{
    return (struct outflow){.stream = stream, .fd = fd, .credit = FLOW_WINDOW};
}

bool outflow_take_credit(struct outflow *flow, const struct frame *frame, struct error *err)
{
    uint32_t credit;
    if (!frame_number(frame, (uint32_t)(FLOW_WINDOW - flow->credit), &credit, err)) {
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

size_t outflow_read(struct outflow *flow, struct channel *channel, size_t most)
{
    size_t total = 0;
    while (total < most && flow->credit > 0) {
        size_t wanted = MIN(MIN(most - total, flow->credit), FRAME_DATA_MAX);
        ssize_t count = channel_send_read(channel, flow->stream, flow->fd, wanted);
        if (count <= 0) {
            errno = count == 0 ? 0 : errno;
            break;
        }
        flow->credit -= (size_t)count;
        total += (size_t)count;
    }
    return total;
}

void outflow_end(struct outflow *flow, struct channel *channel)
{
    channel_send(channel, FRAME_END, flow->stream, NULL, 0);
    fd_close(&flow->fd);
}

void outflow_pump(struct outflow *flow, struct channel *channel)
{
    if (outflow_wants_to_read(flow) && outflow_read(flow, channel, FRAME_DATA_MAX) == 0 &&
        errno != EAGAIN) {
        outflow_end(flow, channel);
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
    channel_send_number(channel, FRAME_CREDIT, flow->stream, (uint32_t)flow->owed);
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
            /* Unless it discards, no more credit is granted, so the queue keeps its bound. */
            flow->reader_gone = true;
            fd_close(&flow->fd);
        }
    }
    if (flow->reader_gone && flow->discards) {
        flow->owed += buffer_size(&flow->queue);
        buffer_clear(&flow->queue);
        inflow_grant(flow, channel);
    }
    if (flow->ended && buffer_size(&flow->queue) == 0) {
        fd_close(&flow->fd);
    }
}
