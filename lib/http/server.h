/*
 * An HTTP/1.1 server on an event loop. Everything here belongs to the loop's thread.
 *
 * Lifetime, in three rules:
 *  1. A request, and all text read from it, is the handler's until it is *finished* by exactly one
 *     of http_request_reply(), http_request_end() and http_request_abort(), at once or later. That
 *     holds even when the client has gone or the server was freed: calls then send nothing.
 *  2. One read or send may be outstanding at a time. Its callback fires exactly once, from the
 *     loop, with an error if the client has gone.
 *  3. Finishing cancels the outstanding callback and the close hook. Nothing fires after it.
 */
#pragma once

#include <event2/event.h>
#include <glib.h>
#include <stdint.h>

#include "lib/base/error.h"

struct http_server;
struct http_request;

/* Called once the headers are in, before any of the body is read. */
typedef void http_handler_fn(struct http_request *request, void *context);

struct http_server_options {
    const char *listen; /* "HOST:PORT" or "[IPV6]:PORT"; port 0 takes a free one */
    unsigned
        max_connections; /* more wait to be accepted; 0 means 16,384 if it may open more files */
    size_t max_header_bytes; /* more is a 431 or 414; 0 means 64 KiB */
    int64_t idle_ms;         /* of a client that owes bytes or takes none; 0 means 60 s */
    http_handler_fn *handler;
    void *context;
    const char *cert, *key; /* as PEM, and borrowed for good. With them it speaks only HTTPS */
};

/*
 * Listens, and starts no thread. A request whose length is ambiguous (Transfer-Encoding together
 * with Content-Length, for one) gets a 400, in the API's shape, and never reaches the handler.
 */
struct http_server *http_server_new(struct event_base *base,
                                    const struct http_server_options *options, struct error *err);

uint16_t http_server_port(const struct http_server *server);

/*
 * Closes every connection. Unfinished requests hear of it, before this returns, as if their clients
 * had gone. Not to be called from one of the server's callbacks. Accepts NULL.
 */
void http_server_free(struct http_server *server);

/* What was asked. */

struct http_pair {
    const char *name;
    const char *value;
};

/* A reply to HEAD loses its body by itself, so HEAD can be routed as GET. */
const char *http_request_method(const struct http_request *request);

/* As it was sent, without the query: split it, then use g_uri_unescape_string() on the steps. */
const char *http_request_path(const struct http_request *request);

/* The path with the query, as they were sent. */
const char *http_request_target(const struct http_request *request);

/* In order and with repeats. */
const struct http_pair *http_request_headers(const struct http_request *request, size_t *count);

/* The query, decoded, in order and with repeats. A bare name has the value "". */
const struct http_pair *http_request_parameters(const struct http_request *request, size_t *count);

/* The first value under that name, or NULL. Case matters for a parameter, and not for a header. */
const char *http_request_parameter(const struct http_request *request, const char *name);
const char *http_request_header(const struct http_request *request, const char *name);

#define HTTP_LENGTH_UNKNOWN (-1)

/* The body's declared length: 0 without a body, HTTP_LENGTH_UNKNOWN for a chunked one. */
int64_t http_request_length(const struct http_request *request);

/* The client going away. */

typedef void http_close_fn(struct http_request *request, void *context);

/*
 * Sets the hook (NULL removes it) that fires once, from the loop, if the client goes away before
 * the request is finished, or already has. It fires after an outstanding callback has had its
 * error. The request still has to be finished, in the hook or later.
 */
void http_request_on_close(struct http_request *request, http_close_fn *hook, void *context);

bool http_request_is_closed(const struct http_request *request);

/* Reading the body. None of it is read until it is asked for, and a reply may come at any point. */

/* Gets `bytes`, borrowed (take a reference to keep them), or else `err`. */
typedef void http_read_fn(struct http_request *request, GBytes *bytes, const struct error *err,
                          void *context);

/*
 * The whole body. Past `limit` it fails with ERROR_TOO_LARGE, without reading any if the length was
 * declared. If the client has gone it fails with ERROR_UNAVAILABLE.
 */
void http_request_read_all(struct http_request *request, size_t limit, http_read_fn *callback,
                           void *context);

/*
 * The next `size` bytes. Fewer, or none, mean that the body has ended. The client is held back
 * until the next call.
 */
void http_request_read(struct http_request *request, size_t size, http_read_fn *callback,
                       void *context);

/* As http_request_read(), but content with what has come. None means that the body has ended. */
void http_request_read_some(struct http_request *request, size_t size, http_read_fn *callback,
                            void *context);

/* Replying. */

/* Adds a header to the coming reply. Both texts are copied. Not for Content-Length. */
void http_request_add_header(struct http_request *request, const char *name, const char *value);

/* Replies with a copy of the bytes, and finishes the request. `content_type` may be NULL. */
void http_request_reply(struct http_request *request, unsigned status, const char *content_type,
                        const void *data, size_t size);

/* The client is ready for more, unless `err` says that it has gone or wants no body (HEAD). */
typedef void http_pull_fn(struct http_request *request, const struct error *err, void *context);

/*
 * Starts a reply of `length` bytes, or HTTP_LENGTH_UNKNOWN. The headers go out at once. `pull` is
 * this call's callback, and that of each http_request_send(). Answer each pull, at once or later,
 * with a send, an end or an abort. What is unread of the request's body is skipped first.
 */
void http_request_stream(struct http_request *request, unsigned status, const char *content_type,
                         int64_t length, http_pull_fn *pull, void *context);

/*
 * Replies 101 to a request without a body, and starts a stream of the connection's own bytes both
 * ways: an http_request_read_some() and a send may then be outstanding together. It may be silent
 * for any time. Finishing it closes the connection at once, so end it after a pull.
 */
void http_request_upgrade(struct http_request *request, const char *protocol, http_pull_fn *pull,
                          void *context);

/* Takes a reference to `chunk`, and pulls again when it has gone out. */
void http_request_send(struct http_request *request, GBytes *chunk);

/*
 * Finishes a stream, after a chunk that is still going out. One that is short of its declared
 * length is broken off.
 */
void http_request_end(struct http_request *request);

/* Finishes any request by breaking off its connection, which the client can tell from an end. */
void http_request_abort(struct http_request *request);

/* Ranges. */

enum http_range_kind {
    HTTP_RANGE_WHOLE,         /* 200: no header, or one to ignore (malformed, or several ranges) */
    HTTP_RANGE_PART,          /* 206 */
    HTTP_RANGE_UNSATISFIABLE, /* 416 */
};

struct http_range {
    enum http_range_kind kind;
    int64_t offset, length; /* what to send, also for the whole */
    char content_range[72]; /* that header's value for a 206 or a 416 */
};

/* Applies a Range header, which may be NULL, to a body of `size` bytes. */
struct http_range http_range_parse(const char *header, int64_t size);
