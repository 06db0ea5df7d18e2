/*
 * The two ends of a stream on a channel. A sender may be at most FLOW_WINDOW bytes ahead of its
 * receiver's credit, so a slow stream neither holds up the others nor grows a buffer.
 *
 * A flow owns its descriptor, which must not block, and which is -1 once it is closed.
 */
#pragma once

#include "lib/wire/channel.h"

#define FLOW_WINDOW ((size_t)256 * 1024)

/* Sends what it reads from a descriptor, or bytes that it is given. */
struct outflow {
    uint32_t stream;
    int fd;
    size_t credit;
};

struct outflow outflow_open(uint32_t stream, int fd);

/* Applies a FRAME_CREDIT. Fails if it grants more than was sent. */
bool outflow_take_credit(struct outflow *flow, const struct frame *frame, struct error *err);

/* Sends as many of these bytes as there is credit for, and returns their count. */
size_t outflow_send(struct outflow *flow, struct channel *channel, const uint8_t *data,
                    size_t size);

bool outflow_wants_to_read(const struct outflow *flow);

/*
 * Reads and sends up to `most` bytes, and returns their count. Short of that, and of its credit, it
 * stops with errno set: to EAGAIN if there is no more for now, and to 0 at the end of input.
 */
size_t outflow_read(struct outflow *flow, struct channel *channel, size_t most);

/* Sends FRAME_END, and closes. */
void outflow_end(struct outflow *flow, struct channel *channel);

/* Sends a frame of what it can read, if it wants to. At the end of input it sends FRAME_END and
 * closes. */
void outflow_pump(struct outflow *flow, struct channel *channel);

/* Writes what it receives to a descriptor, or only keeps the account of credit. */
struct inflow {
    uint32_t stream;
    int fd;
    struct buffer queue;
    size_t owed; /* bytes that are dealt with, and not yet credited */
    bool ended;
    bool reader_gone;
    bool discards; /* once its reader is gone, so that the sender is not held up */
};

struct inflow inflow_open(uint32_t stream, int fd);
void inflow_clear(struct inflow *flow);

/* Queues a FRAME_DATA or notes a FRAME_END. Fails if the sender had no credit for it. */
bool inflow_receive(struct inflow *flow, const struct frame *frame, struct error *err);

/* The same, for a caller that deals with the frame's bytes itself. */
bool inflow_account(struct inflow *flow, const struct frame *frame, struct error *err);

/* Sends the credit that is owed, once that is enough to be worth a frame. */
void inflow_grant(struct inflow *flow, struct channel *channel);

bool inflow_wants_to_write(const struct inflow *flow);

/* Writes what fits and grants credit for it. Closes after the last byte, or if the reader goes. */
void inflow_pump(struct inflow *flow, struct channel *channel);
