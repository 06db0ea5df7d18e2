/*
 * Moves the bytes of an upgraded connection, which stays suspended until it is closed.
 *
 * libmicrohttpd has upgrades of its own, but with TLS version 0.9.75 does not pass on that the
 * client has gone.
 */
#pragma once

#include "lib/http/request.h"

/* Starts with the stream's chunk, and breaks the request off when the connection ends. */
struct tunnel *tunnel_new(struct http_request *request);

/* The handler has started a read or a send. */
void tunnel_rouse(struct tunnel *tunnel);

/* The connection must still be open. */
void tunnel_free(struct tunnel *tunnel);
