/* What a job sends to its gateway, and what a name server answers. */
#include <netinet/in.h>
#include <string.h>

#include "lib/net/dns.h"
#include "lib/net/ip.h"
#include "tests/fuzz/fuzz.h"

#define UPSTREAM_ID 0x1234

static void count_address(void *context, const struct address *address)
{
    (void)address;
    ++*(size_t *)context;
}

/* The query's length in a byte, the query, and an answer. */
void fuzz_dns(struct cursor in)
{
    size_t query_size = cursor_u8(&in);
    struct cursor asked = fuzz_take(&in, query_size == UINT8_MAX ? in.left : query_size);
    g_autofree uint8_t *exact = g_memdup2(asked.next, asked.left);
    struct dns_query query, again;
    if (!exact || !dns_read_query(exact, asked.left, &query)) {
        return;
    }
    /* The name that is judged is the one that is passed on. */
    uint8_t out[DNS_QUERY_MAX];
    REQUIRE(dns_read_query(out, dns_write_query(&query, UPSTREAM_ID, out), &again));
    REQUIRE(g_str_equal(again.name, query.name) && again.type == query.type);
    size_t size = dns_write_failure(&query, DNS_NO_SUCH_NAME, out);
    REQUIRE(dns_adopt_answer(&query, query.id, out, size) == DNS_NO_SUCH_NAME);

    g_autofree uint8_t *answer = g_memdup2(in.next, in.left);
    if (answer && dns_adopt_answer(&query, UPSTREAM_ID, answer, in.left) >= 0) {
        REQUIRE((answer[0] << 8 | answer[1]) == query.id);
        size_t count = 0;
        dns_each_address(answer, in.left, count_address, &count);
        REQUIRE(count <= (size_t)(answer[6] << 8 | answer[7]));
    }
}

/* A packet that is framed again has the same ends, and the same segment. */
void fuzz_packet(struct cursor in)
{
    g_autofree uint8_t *bytes = g_memdup2(in.next, in.left);
    struct ip_packet packet, again;
    if (!bytes || !ip_parse(bytes, in.left, &packet)) {
        return;
    }
    REQUIRE(packet.segment > bytes && packet.segment + packet.size <= bytes + in.left);
    size_t least = packet.protocol == IPPROTO_TCP ? TCP_HEADER_MIN : UDP_HEADER_SIZE;
    REQUIRE(packet.header_size >= least && packet.header_size <= packet.size);
    uint8_t error[ICMP_ERROR_MAX];
    REQUIRE(ip_frame_error(&packet, IP_NO_PORT, error) <= sizeof error);

    g_autofree uint8_t *framed = g_malloc(IP_HEADER_MAX + packet.size);
    size_t header_size = ip_frame(&packet, framed);
    memcpy(framed + header_size, packet.segment, packet.size);
    REQUIRE(ip_parse(framed, header_size + packet.size, &again));
    REQUIRE(endpoint_equal(&again.source, &packet.source) &&
            endpoint_equal(&again.target, &packet.target));
    REQUIRE(again.protocol == packet.protocol && again.size == packet.size);
}
