#include <arpa/inet.h>
#include <glib.h>

#include "lib/net/dns.h"
#include "lib/net/ip.h"
#include "tests/unit/expect.h"

#define ROUNDS 20000

static const uint8_t query_bytes[] = "\x12\x34\x01\x00\0\1\0\0\0\0\0\0"
                                     "\3WwW\7example\3com\0\0\1\0\1";

/* An alias, its address, and an address in the additional section, which answers nothing. */
static const uint8_t answer_bytes[] = "\x77\x77\x81\x80\0\1\0\2\0\0\0\1"
                                      "\3www\7example\3com\0\0\1\0\1"
                                      "\xc0\x0c\0\5\0\1\0\0\0\x3c\0\4\1e\xc0\x10"
                                      "\1e\xc0\x10\0\1\0\1\0\0\0\x3c\0\4\xc0\0\2\7"
                                      "\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4\x0a\0\0\1";

static void collect(void *found, const struct address *address)
{
    g_array_append_vals(found, address, 1);
}

/* On the heap and of exactly that size, so that a read past the end is caught. */
static uint8_t *damaged(GRand *random, const uint8_t *bytes, size_t *size)
{
    *size = g_rand_boolean(random) ? *size : (size_t)g_rand_int_range(random, 1, (int)*size);
    uint8_t *copy = g_memdup2(bytes, *size);
    for (int changes = g_rand_int_range(random, 0, 4); changes > 0; changes--) {
        copy[g_rand_int_range(random, 0, (int)*size)] = (uint8_t)g_rand_int(random);
    }
    return copy;
}

static void an_answer_takes_the_askers_id_and_spelling_and_gives_its_addresses(void **state)
{
    (void)state;
    struct dns_query query;
    assert_true(dns_read_query(query_bytes, sizeof query_bytes - 1, &query));
    assert_string_equal(query.name, "www.example.com");
    g_autofree uint8_t *answer = g_memdup2(answer_bytes, sizeof answer_bytes - 1);
    assert_int_equal(dns_adopt_answer(&query, 0x7776, answer, sizeof answer_bytes - 1), -1);
    assert_int_equal(dns_adopt_answer(&query, 0x7777, answer, sizeof answer_bytes - 1), 0);
    assert_memory_equal(answer, query_bytes, 2);
    assert_memory_equal(answer + 12, query_bytes + 12, query.question_size);

    g_autoptr(GArray) found = g_array_new(false, false, sizeof(struct address));
    dns_each_address(answer, sizeof answer_bytes - 1, collect, found);
    assert_int_equal(found->len, 1);
    assert_memory_equal(found->data, address_from_native("\xc0\0\2\7", 4).bytes, 16);

    memcpy(answer, answer_bytes, sizeof answer_bytes - 1);
    answer[13] = 'x';
    assert_int_equal(dns_adopt_answer(&query, 0x7777, answer, sizeof answer_bytes - 1), -1);
}

static void the_longest_name_is_read_and_a_longer_one_is_not(void **state)
{
    (void)state;
    for (size_t length = HOST_NAME_LONGEST; length <= HOST_NAME_LONGEST + 1; length++) {
        uint8_t bytes[DNS_QUERY_MAX + 1] = {[5] = 1};
        memset(bytes + 12, 'a', length + 1);
        bytes[12] = bytes[12 + 64] = bytes[12 + 128] = 63;
        bytes[12 + 192] = (uint8_t)(length - 192);
        bytes[12 + length + 5] = 1;
        struct dns_query query;
        assert_int_equal(dns_read_query(bytes, 12 + length + 6, &query),
                         length == HOST_NAME_LONGEST);
    }
}

static void a_damaged_query_is_refused_or_passed_on_as_it_was_understood(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int read = 0;
    for (int round = 0; round < ROUNDS; round++) {
        size_t size = sizeof query_bytes - 1;
        g_autofree uint8_t *bytes = damaged(random, query_bytes, &size);
        struct dns_query query;
        struct dns_query again;
        uint8_t out[DNS_QUERY_MAX];
        if (dns_read_query(bytes, size, &query)) {
            assert_true(dns_read_query(out, dns_write_query(&query, 7, out), &again));
            assert_string_equal(again.name, query.name);
            assert_int_equal(again.type, query.type);
            size = dns_write_failure(&query, DNS_NO_SUCH_NAME, out);
            assert_int_equal(dns_adopt_answer(&query, query.id, out, size), DNS_NO_SUCH_NAME);
            read++;
        }
    }
    assert_in_range(read, ROUNDS / 10, ROUNDS / 2);
}

static void a_damaged_answer_gives_no_more_addresses_than_it_has(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    for (int round = 0; round < ROUNDS; round++) {
        size_t size = sizeof answer_bytes - 1;
        g_autofree uint8_t *bytes = damaged(random, answer_bytes, &size);
        g_autoptr(GArray) found = g_array_new(false, false, sizeof(struct address));
        dns_each_address(bytes, size, collect, found);
        assert_in_range(found->len, 0, 3);
    }
}

static struct endpoint any_endpoint(GRand *random, size_t address_size)
{
    uint32_t words[] = {g_rand_int(random) | 1, g_rand_int(random), g_rand_int(random), 1};
    return (struct endpoint){address_from_native(words, address_size),
                             (uint16_t)g_rand_int(random)};
}

static void a_framed_packet_parses_as_itself_and_a_damaged_one_stays_within_its_bytes(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    for (int round = 0; round < ROUNDS; round++) {
        uint8_t segment[80] = {[12] = 5 << 4};
        size_t address_size = g_rand_boolean(random) ? 4 : 16;
        struct ip_packet packet = {.protocol = g_rand_boolean(random) ? IPPROTO_TCP : IPPROTO_UDP,
                                   .segment = segment};
        packet.source = any_endpoint(random, address_size);
        packet.target = any_endpoint(random, address_size);
        packet.size = (size_t)g_rand_int_range(random, TCP_HEADER_MIN, sizeof segment);
        uint8_t whole[IP_HEADER_MAX + sizeof segment];
        size_t size = ip_frame(&packet, whole);
        memcpy(whole + size, segment, packet.size);
        size += packet.size;

        struct ip_packet parsed;
        assert_true(ip_parse(whole, size, &parsed));
        assert_true(endpoint_equal(&parsed.source, &packet.source));
        assert_true(endpoint_equal(&parsed.target, &packet.target));
        assert_int_equal(parsed.size, packet.size);

        g_autofree uint8_t *bytes = damaged(random, whole, &size);
        uint8_t error[ICMP_ERROR_MAX];
        if (ip_parse(bytes, size, &parsed)) {
            assert_ptr_equal(parsed.segment + parsed.size, bytes + size);
            assert_in_range(parsed.header_size, UDP_HEADER_SIZE, parsed.size);
            assert_in_range(ip_frame_error(&parsed, IP_NO_PORT, error), 56, sizeof error);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_answer_takes_the_askers_id_and_spelling_and_gives_its_addresses),
        cmocka_unit_test(the_longest_name_is_read_and_a_longer_one_is_not),
        cmocka_unit_test(a_damaged_query_is_refused_or_passed_on_as_it_was_understood),
        cmocka_unit_test(a_damaged_answer_gives_no_more_addresses_than_it_has),
        cmocka_unit_test(a_framed_packet_parses_as_itself_and_a_damaged_one_stays_within_its_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
