/*
 * Decides where a connection made for a project may lead: a job's own, an input's, a delivery's or
 * a webhook's. It does no I/O, and is on libc alone.
 */
#pragma once

#include <stddef.h>
#include <sys/socket.h>

#include "lib/net/destination.h"

struct destinations {
    const struct destination *items;
    size_t count;
};

struct guard {
    struct destinations allowed; /* the project's allow_private */
    /* Private though they may look public: the host's addresses, and the object store's port. */
    struct destinations own;
    /*
     * The ports of Redis and Kafka. Whoever reaches them may own the fleet, so only an entry of
     * `allowed` that names the port opens one: "10.0.0.0/8" does not.
     */
    struct destinations services;
};

/*
 * ERROR_FORBIDDEN, naming allow_private, unless the address may be reached at that port. `name` is
 * what was resolved to give the address, or NULL. With port 0, it asks about every port at once.
 * An address under NAT64's 64:ff9b::/96 is judged as the IPv4 address that it leads to.
 */
bool guard_check(const struct guard *guard, const char *name, const struct address *address,
                 uint16_t port, struct error *err);

/* The one address and the port of an AF_INET or AF_INET6 socket address; false for any other. */
bool destination_from_socket(const struct sockaddr *socket, struct destination *destination);
