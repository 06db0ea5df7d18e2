#include "lib/net/guard.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#define ADDRESS_BITS 128
#define IPV4_AT 12

/* The ranges kept for documentation lead nowhere, and stay open so that tests can use them. */
/* All that is not the public Internet. */
static const struct private_range {
    const char *range;
    const char *kind; /* "a loopback" */
} private_ranges[] = {
    {"0.0.0.0/8", "a reserved"},
    {"10.0.0.0/8", "a private"},
    {"100.64.0.0/10", "a carrier's private"},
    {"127.0.0.0/8", "a loopback"},
    {"168.63.129.16/32", "a cloud's internal"}, /* Azure's platform services */
    {"169.254.0.0/16", "a link-local"},
    {"172.16.0.0/12", "a private"},
    {"192.0.0.0/24", "a reserved"},
    {"192.88.99.0/24", "a reserved"},
    {"192.168.0.0/16", "a private"},
    {"198.18.0.0/15", "a reserved"},
    {"224.0.0.0/4", "a multicast"},
    {"240.0.0.0/4", "a reserved"},
    {"::/3", "a loopback or reserved"},
    {"2001::/23", "a tunnel's or reserved"}, /* Teredo, among others */
    {"2002::/16", "a tunnel's"},             /* 6to4 */
    {"4000::/2", "a reserved"},
    {"8000::/1", "a private, link-local or multicast"},
    {0},
};

bool destination_from_socket(const struct sockaddr *socket, struct destination *destination)
{
    *destination = (struct destination){.prefix_bits = ADDRESS_BITS};
    if (socket->sa_family == AF_INET) {
        const struct sockaddr_in *ipv4 = (const void *)socket;
        destination->address = address_from_native(&ipv4->sin_addr, sizeof ipv4->sin_addr);
        destination->port = ntohs(ipv4->sin_port);
    } else if (socket->sa_family == AF_INET6) {
        const struct sockaddr_in6 *ipv6 = (const void *)socket;
        memcpy(destination->address.bytes, &ipv6->sin6_addr, sizeof destination->address.bytes);
        destination->port = ntohs(ipv6->sin6_port);
    }
    return socket->sa_family == AF_INET || socket->sa_family == AF_INET6;
}

static struct address through_nat64(const struct address *address)
{
    static const uint8_t prefix[IPV4_AT] = {0x00, 0x64, 0xff, 0x9b};
    bool is_translated = memcmp(address->bytes, prefix, sizeof prefix) == 0;
    return is_translated ? address_from_native(address->bytes + IPV4_AT, sizeof(struct in_addr))
                         : *address;
}

static bool any_covers(struct destinations list, const struct destination *target, bool needs_port)
{
    for (size_t i = 0; i < list.count; i++) {
        if ((list.items[i].port != 0 || !needs_port) &&
            destination_covers(&list.items[i], target)) {
            return true;
        }
    }
    return false;
}

/* Unlike covering, this holds too when the target is all of an address's ports. */
static bool any_meets(struct destinations list, const struct destination *target)
{
    for (size_t i = 0; i < list.count; i++) {
        if (destination_covers(target, &list.items[i])) {
            return true;
        }
    }
    return any_covers(list, target, false);
}

/* NULL for a public address. */
static const char *private_kind(const struct guard *guard, const struct destination *target)
{
    for (const struct private_range *row = private_ranges; row->range; row++) {
        struct destination range;
        if (destination_parse(row->range, &range, &(struct error){0}) &&
            destination_covers(&range, target)) {
            return row->kind;
        }
    }
    return any_meets(guard->own, target) ? "the fleet's own" : NULL;
}

/* The message leaves out the address behind a name, so that it gives no internal DNS away. */
static bool refuse(const struct destination *target, const char *name, const char *kind,
                   struct error *err)
{
    bool is_ipv4 = address_is_ipv4(&target->address);
    char address[INET6_ADDRSTRLEN];
    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, target->address.bytes + (is_ipv4 ? IPV4_AT : 0),
              address, sizeof address);
    char port[8] = "";
    if (target->port != 0) {
        snprintf(port, sizeof port, ":%u", target->port);
    }
    bool has_brackets = !name && !is_ipv4 && *port;
    return error_set(err, ERROR_FORBIDDEN,
                     "%s%s%s%s is %s address, and the project's `allow_private` does not name it",
                     has_brackets ? "[" : "", name ?: address, has_brackets ? "]" : "", port, kind);
}

bool guard_check(const struct guard *guard, const char *name, const struct address *address,
                 uint16_t port, struct error *err)
{
    struct destination target = {
        .address = through_nat64(address), .prefix_bits = ADDRESS_BITS, .port = port};
    bool is_service = any_meets(guard->services, &target);
    const char *kind = is_service ? "a fleet service's" : private_kind(guard, &target);
    if (!kind || any_covers(guard->allowed, &target, is_service)) {
        return true;
    }
    /* A "name" that spells an address or a wildcard vouches for nothing. */
    struct destination named;
    bool is_named = name && destination_parse(name, &named, err) && *named.name &&
                    !named.is_wildcard && named.port == 0;
    named.port = port;
    return (is_named && any_covers(guard->allowed, &named, is_service)) ||
           refuse(&target, is_named ? named.name : NULL, kind, err);
}
