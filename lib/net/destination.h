/* Hosts, addresses and ranges, as allow lists name them. On libc alone. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/base/error.h"

#define HOST_NAME_LONGEST 253

/* An IPv4 address is held as ::ffff:a.b.c.d, so one range cannot be dodged in the other family. */
struct address {
    uint8_t bytes[16];
};

struct destination {
    char name[HOST_NAME_LONGEST + 1]; /* in lower case, with no dot at its end; "" for a range */
    bool is_wildcard;                 /* every name below `name`, and not `name` itself */
    struct address address;
    unsigned prefix_bits; /* of 128 */
    uint16_t port;        /* 0 for all */
};

/*
 * "example.com", "*.example.com", "192.0.2.7", "10.0.0.0/8" or "2001:db8::/32", each with ":PORT"
 * after it or not. Before a port, IPv6 stands in brackets.
 */
bool destination_parse(const char *text, struct destination *destination, struct error *err);

/* Whether all of `inner` is within `outer`. A name is never within a range, nor the reverse. */
bool destination_covers(const struct destination *outer, const struct destination *inner);

bool address_is_ipv4(const struct address *address);

/* The address's last 4 bytes or all 16, as its family has it. */
const uint8_t *address_native(const struct address *address, size_t *size);
struct address address_from_native(const void *bytes, size_t size);
