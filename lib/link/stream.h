/*
 * One operation on a live sandbox, between a dispatcher and a worker: a queue of pieces each way.
 * Each stream has its own credit, so one that is not read holds up no other.
 *
 * A stream is its holder's until stream_close(), whatever the other end has done.
 */
#pragma once

#include <event2/event.h>
#include <glib.h>
#include <jansson.h>

#include "lib/base/error.h"

/* The most JSON in one note. */
#define STREAM_NOTE_MAX ((size_t)1792 * 1024)

enum piece_kind {
    PIECE_NOTE = 1, /* a JSON object */
    PIECE_BYTES,
    PIECE_ERRORS, /* bytes of a second kind: a command's stderr */
    PIECE_END,    /* the other end has no more bytes, and still listens */
    PIECE_CLOSED, /* the last piece: the other end has closed, or the link has broken (ENOLINK) */
};

/* Borrowed until the next stream_take() or stream_close(). Take a reference to keep a part. */
struct piece {
    enum piece_kind kind;
    json_t *note;
    GBytes *bytes;           /* never empty; at most 256 KiB */
    const struct error *err; /* of PIECE_CLOSED: why, or NULL if all went well */
};

struct stream;

/*
 * `stirred` is called from the loop, never from inside a call of this module: once soon after this
 * call, and then whenever a piece has come or room has opened. It need not take every piece. NULL
 * stops the watching.
 */
void stream_watch(struct stream *stream, void (*stirred)(void *context), void *context);

/* False if no piece is waiting. Taking one lets the other end send that much more. */
bool stream_take(struct stream *stream, struct piece *piece);

/* Whether the other end has closed, though there may be pieces to take before PIECE_CLOSED. */
bool stream_is_closed(const struct stream *stream);

/* A put never fails or blocks. To stay bounded, put no more while there is no room. */
bool stream_has_room(const struct stream *stream);

/* `kind` is PIECE_BYTES or PIECE_ERRORS. The other end may get them cut differently. */
void stream_put_bytes(struct stream *stream, enum piece_kind kind, const void *data, size_t size);

/* Consumes `note`. One past STREAM_NOTE_MAX closes the stream at both ends, as ERROR_TOO_LARGE. */
void stream_put_note(struct stream *stream, json_t *note);
void stream_put_end(struct stream *stream);

/*
 * Frees it, and cancels `stirred`, inside which it is safe too. What was put still arrives, and
 * then `err`, which may be NULL, with its kind, errnum, field and message. Accepts a NULL stream.
 */
void stream_close(struct stream *stream, const struct error *err);
