/*
 * A link carries any number of streams between a dispatcher, which dials and opens them, and a
 * worker. It is TLS with a shared secret in place of certificates, around lib/wire/channel.h.
 */
#pragma once

#include "lib/link/stream.h"

struct link;

struct link_events {
    /* The other end has started a stream, which is the callee's. NULL at the end that dials. */
    void (*opened)(void *context, struct stream *stream);

    /* Once, after its streams have been told. All that is left is to free the link. */
    void (*broken)(void *context, struct link *link);
};

/* What every link of a process shares. */
struct link_home;

/* Borrows `events`. */
struct link_home *link_home_new(struct event_base *base, const struct link_events *events,
                                void *context);

/* Free every link first. Accepts NULL. */
void link_home_free(struct link_home *home);

/* `address` is numeric, with a port. Only a failure that is known at once gives NULL. */
struct link *link_dial(struct link_home *home, const char *address, const char *secret,
                       struct error *err);

/* Takes a connection that does not block. */
struct link *link_accept(struct link_home *home, int fd, const char *secret);

/* Whether the other end has proved that it knows the secret. */
bool link_is_trusted(const struct link *link);

/* Sends what the socket still takes. Its streams hear that it broke. Accepts NULL. */
void link_free(struct link *link);

/*
 * A stream that has no link yet, and keeps what is put. Its maker owes it one call of link_carry()
 * or stream_strand(), even if it has been closed meanwhile.
 */
struct stream *stream_new(struct event_base *base);
void link_carry(struct link *link, struct stream *stream);
void stream_strand(struct stream *stream, const struct error *why);
