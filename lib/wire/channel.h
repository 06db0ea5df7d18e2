/*
 * Frames over a byte stream: how the worker and a sandbox's init talk. Nothing here blocks.
 *
 * A frame is a version (1 byte), a type (1), zero (2), a stream (4), a size (4), and that many
 * bytes.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"
#include "lib/wire/buffer.h"

#define FRAME_VERSION 1
#define FRAME_HEADER_SIZE 12
#define FRAME_DATA_MAX ((size_t)64 * 1024)
#define FRAME_PAYLOAD_MAX ((size_t)2 * 1024 * 1024)

/* lib/wire/message.h has the payloads. */
enum frame_type {
    FRAME_DATA = 1,  /* either way: a stream's next bytes */
    FRAME_END,       /* either way: a stream has no more */
    FRAME_CREDIT,    /* either way: how many more bytes of a stream may be sent */
    FRAME_EXEC,      /* to init: start a command */
    FRAME_UNPACK,    /* to init: start to take files in */
    FRAME_PACK,      /* to init: start to give files out */
    FRAME_KILL,      /* to init: kill a task */
    FRAME_EXITED,    /* from init: a command is over */
    FRAME_DONE,      /* from init: another task is over, or a spawn has failed to start */
    FRAME_BROKEN,    /* from init: its last words */
    FRAME_TERMINATE, /* to init: ask a command to end */
    FRAME_PROGRESS,  /* from init: a command's newest line of it; to init: ask for the next */
    FRAME_SPAWN,     /* to init: start a command beside others */
    FRAME_ERRAND,    /* to init: start one of its built-ins */
    FRAME_CONNECT,   /* to init: connect to a port of the loopback interface */
    FRAME_STARTED,   /* from init: a spawn has been executed, or a connection made */
    FRAME_SIGNAL,    /* to init: send a spawn a signal */
    FRAME_RESIZE,    /* to init: resize a spawn's terminal */
    FRAME_USAGE,     /* from a hosted init, to its keeper: what the command has used */
    FRAME_PRELOAD,   /* to init: start a Python that waits for the command */
    FRAME_TYPE_LIMIT,
};

/* A task's id is a multiple of TASK_STREAMS, and its streams' ids are these added to it. */
enum task_stream {
    TASK_INPUT, /* also carries the frames that are about the whole task */
    TASK_OUTPUT,
    TASK_ERRORS,
    TASK_STREAMS = 4,
};

struct frame {
    enum frame_type type; /* 0 stands for no frame */
    uint32_t stream;
    const uint8_t *payload;
    size_t size;
};

/* Start with {.fd, .payload_max}. The descriptor is a stream socket, which the channel owns. */
struct channel {
    int fd;
    size_t payload_max; /* the largest payload that is accepted */
    struct buffer received;
    struct buffer unsent;
};

void channel_clear(struct channel *channel);

/* Queues a frame for channel_flush(). */
void channel_send(struct channel *channel, enum frame_type type, uint32_t stream,
                  const void *payload, size_t size);

/* The same, for a payload that is one number. */
void channel_send_number(struct channel *channel, enum frame_type type, uint32_t stream,
                         uint32_t number);

/* Queues a FRAME_DATA of what one read() of `fd` gives, if anything, and returns as that does. */
ssize_t channel_send_read(struct channel *channel, uint32_t stream, int fd, size_t most);

/* Frees each buffer that is empty. The payloads of the frames taken so far are gone then. */
void channel_trim(struct channel *channel);

/* Writes what the socket has room for. The rest stays in `unsent`. */
bool channel_flush(struct channel *channel, struct error *err);

/* Reads once. err->errnum is EPIPE if the peer has gone. Take every frame before the next call. */
bool channel_fill(struct channel *channel, struct error *err);

/*
 * Takes the next whole frame, whose payload lasts until channel_fill(); frame->type is 0 if there
 * is none yet. Fails on a bad header, after which the channel is of no use.
 */
bool channel_next(struct channel *channel, struct frame *frame, struct error *err);

struct cursor frame_cursor(const struct frame *frame);

/* Fails unless the payload is one number, of at most `most`. */
bool frame_number(const struct frame *frame, uint32_t most, uint32_t *number, struct error *err);
