/* As much of DNS as it takes to pass a question on and to see the addresses in its answer. */
#pragma once

#include <stddef.h>

#include "lib/net/destination.h"

#define DNS_PORT 53
#define DNS_QUESTION_MAX (255 + 4)
#define DNS_QUERY_MAX (12 + DNS_QUESTION_MAX + 11)

enum dns_type {
    DNS_A = 1,
    DNS_PTR = 12,
    DNS_AAAA = 28,
};

enum dns_code {
    DNS_NO_ERROR = 0,
    DNS_SERVER_FAILURE = 2,
    DNS_NO_SUCH_NAME = 3,
};

struct dns_query {
    uint16_t id;
    uint16_t type;
    bool takes_large_answers;         /* it came with EDNS */
    char name[HOST_NAME_LONGEST + 1]; /* in lower case, with ? for a byte that no host name has */
    size_t question_size;
    uint8_t question[DNS_QUESTION_MAX]; /* as it was spelled */
};

/* False unless it is a standard query with one question, of the Internet's class. */
bool dns_read_query(const uint8_t *bytes, size_t size, struct dns_query *query);

/* A query that has nothing of the original's but its name, in lower case, and its type. */
size_t dns_write_query(const struct dns_query *query, uint16_t id, uint8_t out[DNS_QUERY_MAX]);

/* An answer with no records. */
size_t dns_write_failure(const struct dns_query *query, enum dns_code code,
                         uint8_t out[DNS_QUERY_MAX]);

/*
 * If this answers dns_write_query(query, id), turns it into the answer to `query` itself and
 * returns its code. Otherwise returns -1.
 */
int dns_adopt_answer(const struct dns_query *query, uint16_t id, uint8_t *bytes, size_t size);

/* Calls `found` with each address that an adopted answer gives, at the end of its aliases. */
void dns_each_address(const uint8_t *bytes, size_t size,
                      void (*found)(void *context, const struct address *address), void *context);
