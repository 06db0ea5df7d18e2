/*
 * TLS handshakes that are under way.
 *
 * libmicrohttpd 0.9.75 counts a connection as readable for the whole of its handshake, so one slow
 * client would keep a core busy. Each is therefore suspended until its socket is ready.
 */
#pragma once

#include "lib/http/request.h"

struct handshake;

/* For a new connection; NULL if it is a plain one. It is broken off if it takes too long. */
struct handshake *handshake_new(struct request_home *home, struct MHD_Connection *mhd);
void handshake_free(struct handshake *handshake);

/* Call it after each run of the daemon. */
void handshakes_suspend(struct request_home *home);

/* The daemon cannot be stopped while any is suspended. */
void handshakes_resume(struct request_home *home);
