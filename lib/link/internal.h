/*
 * What links and streams know of each other.
 *
 * A stream's id is a multiple of TASK_STREAMS. FRAME_EXEC opens it, and FRAME_DONE closes it, with
 * an error as JSON or nothing. FRAME_DATA is a note at the id itself, and bytes at TASK_OUTPUT or
 * TASK_ERRORS above it. FRAME_PROGRESS only shows that the other end is alive.
 */
#pragma once

#include <openssl/ssl.h>

#include "lib/link/link.h"
#include "lib/loop/alarm.h"
#include "lib/wire/channel.h"

/* Counted: its holder has it until it closes, and its link until either end does. */
struct stream {
    struct link *link; /* NULL before and after */
    uint32_t id;
    struct channel early; /* frames that were put before it had a link */
    int64_t credit, owed;
    bool is_closed;  /* by its holder, or for a note that was too large */
    bool is_hung_up; /* by the other end */

    GQueue parcels;
    struct parcel *taken;
    struct alarm *stir; /* NULL while nobody watches */
    struct event_base *base;
};

void link_send(struct link *link, enum frame_type type, uint32_t stream, const void *payload,
               size_t size);

/* Takes the stream off its link, which lets go of it. */
void link_drop_stream(struct stream *stream);

void stream_let_go(struct stream *stream);

/* False if the frame makes no sense. */
bool stream_receive(struct stream *stream, const struct frame *frame);
void stream_hang_up(struct stream *stream, const struct error *why);

/* tls.c */
SSL_CTX *link_tls_new(void);

/* Borrows `secret`. */
SSL *link_tls_start(SSL_CTX *tls, int fd, const char *secret, bool dials);
