/*
 * Carries a packet socket across a line of bytes, to a ferry at the other end, and with it every
 * descriptor that is ever sent through it. So a keeper in a guest is spoken to as any other is.
 *
 * A stream socket arrives as a stream socket; a packet socket or a TUN device as a packet socket.
 * Each has a window of its own, so one that is not read holds up no other.
 */
#pragma once

#include "lib/wire/channel.h"

#define FERRY_ROUTES_MAX 16

enum ferry_shore {
    FERRY_HOST,
    FERRY_GUEST,
};

enum cargo {
    CARGO_BYTES,
    CARGO_PACKETS,
    CARGO_DEVICE,
};

struct route {
    int fd; /* -1 in a place that is free */
    uint32_t id;
    enum cargo cargo;
    size_t uncredited;   /* what was sent, and may still be in the other ferry's queue */
    size_t owed;         /* what has left our queue, and is yet to be credited */
    struct buffer queue; /* what has come for `fd` */
    int enclosure;       /* what is to go with the next packet that comes, or -1 */
    bool is_ended;       /* nothing more will come */
};

struct ferry {
    struct channel line; /* its descriptor need not be a socket */
    uint32_t last_id;
    struct route routes[FERRY_ROUTES_MAX];
};

/* Takes both descriptors, which it keeps from blocking. SIGPIPE must be blocked or ignored. */
void ferry_init(struct ferry *ferry, enum ferry_shore shore, int line_fd, int socket);
void ferry_clear(struct ferry *ferry);

/* Waits as poll() does, and moves what can be moved. Fails when the line closes or talks nonsense.
 */
bool ferry_turn(struct ferry *ferry, int timeout_ms, struct error *err);
