/* Messages of a fixed size on a SOCK_SEQPACKET socket, each with one descriptor at most. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "lib/base/error.h"

/* Both ends block, and close on exec. */
bool packet_pair(int *one, int *other, struct error *err);

/* `fd` is borrowed, or -1 for none. err->errnum is EPIPE if the peer has gone. */
bool packet_send(int socket, const void *data, size_t size, int fd, struct error *err);

/*
 * Waits for a message, which must have exactly this size. *fd gets its descriptor, or -1; with `fd`
 * NULL a descriptor is dropped. err->errnum is EPIPE if the peer has gone.
 */
bool packet_receive(int socket, void *data, size_t size, int *fd, struct error *err);

/* As write() and read(), for messages of any size. With no `fd` to send, it need be no socket. */
ssize_t packet_write(int socket, const void *data, size_t size, int fd);
ssize_t packet_read(int socket, void *data, size_t size, int *fd);
