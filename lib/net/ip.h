/* TCP segments and UDP datagrams in IPv4 and IPv6 packets. No I/O. */
#pragma once

#include <stddef.h>

#include "lib/net/destination.h"

#define IP_PACKET_MAX 65535
#define IP_HEADER_MAX 40
#define UDP_HEADER_SIZE 8
#define TCP_HEADER_MIN 20
#define TCP_HEADER_MAX 60

/* An IP header, ICMP's, and a quotation of the packet that it is about. */
#define ICMP_ERROR_MAX (2 * IP_HEADER_MAX + 16)

struct endpoint {
    struct address address;
    uint16_t port;
};

struct ip_packet {
    uint8_t protocol;               /* IPPROTO_TCP or IPPROTO_UDP */
    struct endpoint source, target; /* of one family */
    uint8_t *segment;               /* from the TCP or UDP header on */
    size_t size;
    size_t header_size; /* of that header, as ip_parse() found it */
};

enum ip_obstacle {
    IP_NO_ROUTE,
    IP_NO_HOST,
    IP_NO_PORT,
};

/* False for any other protocol, for a fragment, and for a packet that is cut short. */
bool ip_parse(uint8_t *bytes, size_t size, struct ip_packet *packet);

/*
 * Writes the ports into the segment and the IP header into `header`, and returns that one's size.
 * The segment's checksum is not worked out.
 */
size_t ip_frame(const struct ip_packet *packet, uint8_t header[IP_HEADER_MAX]);

/* The ICMP packet that tells the sender why `packet` got nowhere. Returns its size. */
size_t ip_frame_error(const struct ip_packet *packet, enum ip_obstacle obstacle,
                      uint8_t error[ICMP_ERROR_MAX]);

bool endpoint_equal(const struct endpoint *one, const struct endpoint *other);
