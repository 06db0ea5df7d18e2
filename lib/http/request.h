/*
 * A request stands between libmicrohttpd, which calls when it is ready, and a handler, which acts
 * when it is. Each only records what it has done and rouses the other: the handler's calls
 * (request.c) resume the connection, and libmicrohttpd's (exchange.c) activate `notice`. So a
 * connection is suspended exactly while the next move is the handler's.
 */
#pragma once

#include <microhttpd.h>

#include "lib/http/head.h"
#include "lib/http/server.h"

/* What the requests of one server share. */
struct request_home {
    struct event_base *base;
    struct event *timer; /* runs libmicrohttpd */
    bool run_due;        /* it has work that neither its descriptor nor its timeout shows */
    GQueue unfinished;   /* of struct http_request */
    GQueue farewells;
    GQueue running_handshakes, suspended_handshakes;
    unsigned max_connections;
    size_t max_header_bytes;
    int64_t idle_ms;
};

enum phase {
    PHASE_HEADERS,
    PHASE_BODY,
    PHASE_REPLY,
    PHASE_TUNNEL,
};

struct read {
    http_read_fn *callback; /* NULL unless one is outstanding */
    void *context;
    size_t size;
    bool whole; /* `size` is a limit, so one byte more is wanted, to see it passed */
    bool eager; /* any bytes will do */
    GString *bytes;
};

struct stream {
    http_pull_fn *pull; /* NULL unless the reply is a stream */
    void *context;
    bool pull_due;
    int64_t length, accepted;
    GBytes *chunk;
    size_t offset; /* into `chunk` */
};

/* Counted: the handler holds it until it is finished, and the connection until it is detached. */
struct http_request {
    struct head head;
    struct request_home *home;
    GList link; /* in home->unfinished; its data is NULL once out of it */
    struct event *notice;

    struct MHD_Connection *mhd; /* NULL once detached */
    enum phase phase;
    bool suspended, finished, closed;
    int64_t received; /* of the body */

    struct read read;
    http_close_fn *close_hook;
    void *close_context;

    unsigned status;
    GArray *reply_headers; /* of struct http_pair */
    GBytes *reply_body;    /* unless it is a stream */
    struct stream stream;
    struct tunnel *tunnel; /* from an upgrade until it is closed */
};

/* Makes a request for these headers. It is the connection's until request_detach(). */
struct http_request *request_new(struct request_home *home, struct MHD_Connection *mhd,
                                 const char *method, const char *target);

/* Replies to a request that must not reach the handler, and says whether this is one. */
bool request_refuse(struct http_request *request);

bool request_is_head(const struct http_request *request);
int request_socket(const struct http_request *request);

/* How many more bytes the outstanding read takes, and whether its callback is due. */
size_t request_read_room(const struct http_request *request);
bool request_read_is_over(const struct http_request *request);

/* The status line and the headers that were added, without the empty line that ends them. */
GString *request_reply_head(const struct http_request *request);

/* That many bytes of the stream's chunk have gone out. */
void request_advance(struct http_request *request, size_t count);

/* Closes the connection, and tells the handler. */
void request_break_off(struct http_request *request);

/* Has the loop run whichever of the handler's callbacks are due. */
void request_notify(struct http_request *request);

/* The client has stopped sending for good. */
void request_hang_up(struct http_request *request);

/* libmicrohttpd is done with the request, having sent the whole reply or not. */
void request_detach(struct http_request *request, bool completed);

/* Breaks off each unfinished request, and tells its handler before returning. */
void request_home_close(struct request_home *home);
