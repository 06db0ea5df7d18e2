/* What crosses of the heads of a request and its reply, and what stays on its own side. */
#pragma once

#include "dispatcher/api/call.h"
#include "lib/http/reply.h"

/* How a request came to a preview, which decides what a browser may do with the reply. */
enum approach {
    APPROACH_OPEN,   /* with a token of its own, or needing none */
    APPROACH_COOKIE, /* with the cookie, which a browser also adds for other pages */
    APPROACH_API,    /* on the API's origin */
};

/* The request's path and query without the token. To be freed. */
char *headers_target(const struct http_request *request);

bool headers_ask_for_websocket(const struct http_request *request, enum approach approach);

/*
 * The head to send inside, to be freed. It has one framing, that of http_request_length(), and asks
 * for one reply. NULL if the request holds something that a server might misread.
 */
char *headers_for_server(const struct call *call, enum approach approach, struct error *err);

/* Adds to the call's coming reply what its client may be told of this one. */
void headers_for_client(struct call *call, enum approach approach, const struct http_reply *reply);
