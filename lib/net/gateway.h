/*
 * What a sandbox's gateway is given by its keeper, and what it and the worker say to each other.
 * All three come from one build, so the messages are plain structs, sent as packets.
 */
#pragma once

#include <netinet/in.h>

#include "lib/net/destination.h"

/* 192.0.0.0/29 is set aside for translators within one host, so it hides no address of a user's. */
#define LINK_RESOLVER "192.0.0.1"
#define LINK_IPV4 "192.0.0.2"
#define LINK_MIRROR "192.0.0.3" /* where the listener sees connections come from */
#define LINK_IPV6 "fd6d:6179:666c::2"
#define LINK_LISTENER_PORT 4 /* assigned to nothing */

/* The longest that a gateway goes on sending what an ended command wrote. */
#define GATEWAY_SETTLE_MS 5000

#define RESOLVERS_MAX 3
#define REPORT_NOTES_MAX 3

enum gateway_descriptor {
    GATEWAY_WORKER_FD = 3,
    GATEWAY_TUN_FD,
    GATEWAY_LISTENER_FD, /* in the sandbox's network namespace, at LINK_IPV4 */
    GATEWAY_JOB_FD,      /* the job's link: that same TUN device, or a socket to a guest's */
    GATEWAY_FD_LIMIT,
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

/* `items` has the job's allow list, and then the three lists of a struct guard. */
struct gateway_policy {
    bool is_open; /* `internet`: the allow list is not asked */
    size_t resolver_count;
    union socket_address resolvers[RESOLVERS_MAX];
    size_t listed_count, allowed_count, own_count, service_count;
    struct destination items[];
};

enum gateway_request {
    /* Carries a file with a policy. Nothing passes before the first; later ones end what they bar.
     */
    GATEWAY_POLICY = 1,
    /* The sandbox's processes are dead: send what they left, and answer with a report. */
    GATEWAY_SETTLE,
};

/* What was refused or held back since the last report, each a sentence for the user. */
struct gateway_report {
    uint8_t has_more;
    char notes[REPORT_NOTES_MAX][400]; /* "" where there is none */
};
