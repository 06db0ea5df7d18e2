#include "lib/net/ip.h"

#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <string.h>

#define HOP_LIMIT 64
#define ICMP_HEADER_SIZE 8
#define QUOTED_SIZE 8 /* the ports, and TCP's sequence number */

bool endpoint_equal(const struct endpoint *one, const struct endpoint *other)
{
    return one->port == other->port &&
           memcmp(&one->address, &other->address, sizeof one->address) == 0;
}

/* Each returns the size of the IP header, or 0. */
static size_t parse_ipv4(const uint8_t *bytes, size_t size, struct ip_packet *packet)
{
    struct iphdr header;
    memcpy(&header, bytes, sizeof header);
    packet->protocol = header.protocol;
    packet->source.address = address_from_native(&header.saddr, sizeof header.saddr);
    packet->target.address = address_from_native(&header.daddr, sizeof header.daddr);
    size_t length = (size_t)header.ihl * 4;
    bool is_whole = ntohs(header.tot_len) == size && !(ntohs(header.frag_off) & ~IP_DF);
    return is_whole && length >= sizeof header ? length : 0;
}

static size_t parse_ipv6(const uint8_t *bytes, size_t size, struct ip_packet *packet)
{
    struct ip6_hdr header;
    memcpy(&header, bytes, sizeof header);
    packet->protocol = header.ip6_nxt;
    packet->source.address = address_from_native(&header.ip6_src, sizeof header.ip6_src);
    packet->target.address = address_from_native(&header.ip6_dst, sizeof header.ip6_dst);
    bool is_mapped =
        address_is_ipv4(&packet->source.address) || address_is_ipv4(&packet->target.address);
    return !is_mapped && ntohs(header.ip6_plen) == size - sizeof header ? sizeof header : 0;
}

bool ip_parse(uint8_t *bytes, size_t size, struct ip_packet *packet)
{
    size_t start = 0;
    if (size >= sizeof(struct iphdr) && bytes[0] >> 4 == 4) {
        start = parse_ipv4(bytes, size, packet);
    } else if (size >= sizeof(struct ip6_hdr) && bytes[0] >> 4 == 6) {
        start = parse_ipv6(bytes, size, packet);
    }
    if (start == 0 || size < start + UDP_HEADER_SIZE) {
        return false;
    }
    uint8_t *segment = packet->segment = bytes + start;
    packet->size = size - start;
    packet->source.port = (uint16_t)(segment[0] << 8 | segment[1]);
    packet->target.port = (uint16_t)(segment[2] << 8 | segment[3]);
    if (packet->protocol != IPPROTO_TCP || packet->size < TCP_HEADER_MIN) {
        packet->header_size = UDP_HEADER_SIZE;
        return packet->protocol == IPPROTO_UDP;
    }
    packet->header_size = (size_t)(segment[12] >> 4) * 4;
    return packet->header_size >= TCP_HEADER_MIN && packet->header_size <= packet->size;
}

static void put_u16(uint8_t *at, size_t value)
{
    at[0] = (uint8_t)(value >> 8);
    at[1] = (uint8_t)value;
}

/* Of an even count of bytes. */
static uint16_t checksum(const uint8_t *bytes, size_t size, size_t sum)
{
    for (size_t i = 0; i < size; i += 2) {
        sum += (size_t)(bytes[i] << 8 | bytes[i + 1]);
    }
    while (sum > UINT16_MAX) {
        sum = (sum & UINT16_MAX) + (sum >> 16);
    }
    return (uint16_t)~sum;
}

static size_t put_header(const struct ip_packet *packet, uint8_t *out)
{
    size_t size;
    const uint8_t *source = address_native(&packet->source.address, &size);
    const uint8_t *target = address_native(&packet->target.address, &size);
    if (size == sizeof(struct in6_addr)) {
        struct ip6_hdr header = {0};
        header.ip6_vfc = 6 << 4;
        header.ip6_plen = htons((uint16_t)packet->size);
        header.ip6_nxt = packet->protocol;
        header.ip6_hlim = HOP_LIMIT;
        memcpy(&header.ip6_src, source, sizeof header.ip6_src);
        memcpy(&header.ip6_dst, target, sizeof header.ip6_dst);
        memcpy(out, &header, sizeof header);
        return sizeof header;
    }
    struct iphdr header = {.version = 4,
                           .ihl = sizeof header / 4,
                           .tot_len = htons((uint16_t)(sizeof header + packet->size)),
                           .ttl = HOP_LIMIT,
                           .protocol = packet->protocol};
    memcpy(&header.saddr, source, sizeof header.saddr);
    memcpy(&header.daddr, target, sizeof header.daddr);
    memcpy(out, &header, sizeof header);
    put_u16(out + offsetof(struct iphdr, check), checksum(out, sizeof header, 0));
    return sizeof header;
}

size_t ip_frame(const struct ip_packet *packet, uint8_t header[IP_HEADER_MAX])
{
    put_u16(packet->segment, packet->source.port);
    put_u16(packet->segment + 2, packet->target.port);
    if (packet->protocol == IPPROTO_UDP) {
        put_u16(packet->segment + 4, packet->size);
        /* IPv6 drops a datagram whose checksum is zero, even if it is told not to check it. */
        put_u16(packet->segment + 6, UINT16_MAX);
    }
    return put_header(packet, header);
}

size_t ip_frame_error(const struct ip_packet *packet, enum ip_obstacle obstacle,
                      uint8_t error[ICMP_ERROR_MAX])
{
    static const uint8_t codes[][2] = {
        [IP_NO_ROUTE] = {ICMP6_DST_UNREACH_NOROUTE, ICMP_NET_UNREACH},
        [IP_NO_HOST] = {ICMP6_DST_UNREACH_ADDR, ICMP_HOST_UNREACH},
        [IP_NO_PORT] = {ICMP6_DST_UNREACH_NOPORT, ICMP_PORT_UNREACH},
    };
    bool is_ipv4 = address_is_ipv4(&packet->source.address);
    uint8_t quoted[IP_HEADER_MAX];
    size_t header_size = ip_frame(packet, quoted);
    struct ip_packet icmp = {.protocol = is_ipv4 ? IPPROTO_ICMP : IPPROTO_ICMPV6,
                             .source = packet->target,
                             .target = packet->source,
                             .segment = error + header_size,
                             .size = ICMP_HEADER_SIZE + header_size + QUOTED_SIZE};
    put_header(&icmp, error);
    memset(icmp.segment, 0, ICMP_HEADER_SIZE);
    icmp.segment[0] = is_ipv4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH;
    icmp.segment[1] = codes[obstacle][is_ipv4];
    memcpy(icmp.segment + ICMP_HEADER_SIZE, quoted, header_size);
    memcpy(icmp.segment + ICMP_HEADER_SIZE + header_size, packet->segment, QUOTED_SIZE);
    /* ICMPv6 also sums the two addresses, which lie just before it, its size and its protocol. */
    size_t addresses = is_ipv4 ? 0 : 2 * sizeof(struct address);
    put_u16(icmp.segment + 2, checksum(icmp.segment - addresses, addresses + icmp.size,
                                       is_ipv4 ? 0 : icmp.size + icmp.protocol));
    return header_size + icmp.size;
}
