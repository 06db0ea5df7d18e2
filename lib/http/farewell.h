/*
 * The last reply on a connection whose client is still sending.
 *
 * libmicrohttpd cannot reply in the middle of a body. Before one it can, but it then closes the
 * socket over unread bytes, and the reset reaches many clients in place of the reply. A farewell
 * takes the socket over, sends the reply, and discards what comes until the client has read it.
 */
#pragma once

#include <event2/event.h>
#include <glib.h>

/* Keeps a copy of `fd` and takes `reply`. It stays in `farewells` for a few seconds at most. */
void farewell_start(GQueue *farewells, struct event_base *base, int fd, GString *reply);

/* Closes the oldest until no more than `count` are left. */
void farewell_trim(GQueue *farewells, unsigned count);
