/* Where a Redis is, and how to sign in to it. */
#pragma once

#include <sys/un.h>

#include "lib/base/error.h"

struct redis_address {
    char *host; /* NULL for a Unix socket */
    int port;
    bool tls;
    struct sockaddr_un local;
    char *user, *password; /* either may be NULL */
    int database;
    char *name; /* for messages: no password */
};

/* Clear the address whether or not this succeeds. */
bool redis_address_parse(struct redis_address *address, const char *url, struct error *err);
void redis_address_clear(struct redis_address *address);
