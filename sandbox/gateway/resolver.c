#include "sandbox/gateway/resolver.h"

#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>

#include "lib/base/cleanup.h"
#include "lib/net/dns.h"
#include "sandbox/gateway/link.h"

#define LOOKUPS_MAX 256
#define QUERIES_PER_SECOND 200
#define QUERIES_AT_ONCE 2000
#define TRY_MS 2000
#define TRIES 3

#define LENGTH_SIZE 2 /* what stands before each message in a stream */

/* With room in front for a UDP header or a length. */
struct message {
    uint8_t front[UDP_HEADER_SIZE];
    uint8_t bytes[UINT16_MAX];
    size_t size;
};

/* One datagram's question, or one stream's questions in turn. Free with both watches closed. */
struct lookup {
    struct resolver *resolver;
    struct watch client;   /* of a stream */
    struct endpoint asker; /* of a datagram */
    struct watch server;
    struct dns_query query;
    uint16_t id;
    bool is_sent;
    size_t first_server, tries;
    int64_t deadline_ms;
};

struct resolver {
    struct loop *loop;
    struct policy *policy;
    struct endpoint endpoint;
    struct allowance queries;
    size_t good_server;  /* the last that answered */
    size_t lookup_count; /* free ones included */
    struct lookup lookups[LOOKUPS_MAX];
};

struct resolver *resolver_new(struct loop *loop, struct policy *policy)
{
    struct resolver *resolver = calloc(1, sizeof *resolver);
    if (resolver) {
        resolver->loop = loop;
        resolver->policy = policy;
        resolver->endpoint = link_endpoint(LINK_RESOLVER, DNS_PORT);
        resolver->queries = (struct allowance){QUERIES_PER_SECOND, QUERIES_AT_ONCE, 0};
    }
    return resolver;
}

bool resolver_is_at(const struct resolver *resolver, const struct endpoint *target)
{
    return endpoint_equal(target, &resolver->endpoint);
}

static bool is_stream(const struct lookup *lookup)
{
    return lookup->client.fd >= 0;
}

static bool send_message(int fd, bool is_framed, struct message *message)
{
    size_t front = is_framed ? LENGTH_SIZE : 0;
    uint8_t *start = (uint8_t *)message + sizeof message->front - front;
    memcpy(start, &(uint16_t){htons((uint16_t)message->size)}, front);
    return send(fd, start, front + message->size, MSG_NOSIGNAL) == (ssize_t)(front + message->size);
}

/* errno is EAGAIN if more is to come. A part of a message stays in the socket. */
static bool receive_message(int fd, bool is_framed, uint32_t events, struct message *message)
{
    if (!is_framed) {
        ssize_t size = recv(fd, message->bytes, sizeof message->bytes, 0);
        message->size = (size_t)size;
        return size >= 0;
    }
    uint8_t *start = (uint8_t *)message + sizeof message->front - LENGTH_SIZE;
    ssize_t size = recv(fd, start, LENGTH_SIZE + sizeof message->bytes, MSG_PEEK);
    if (size < 0) {
        return false;
    }
    message->size = size < LENGTH_SIZE ? 0 : (size_t)(start[0] << 8 | start[1]);
    if ((size_t)size < LENGTH_SIZE + message->size) {
        errno = size == 0 || (events & EPOLLRDHUP) ? EPIPE : EAGAIN;
        return false;
    }
    return recv(fd, start, LENGTH_SIZE + message->size, 0) > 0;
}

static void reply(struct lookup *lookup, struct message *message)
{
    fd_close(&lookup->server.fd);
    if (!is_stream(lookup)) {
        link_send(&(struct ip_packet){IPPROTO_UDP, lookup->resolver->endpoint, lookup->asker,
                                      (uint8_t *)message, UDP_HEADER_SIZE + message->size,
                                      UDP_HEADER_SIZE});
    } else if (!send_message(lookup->client.fd, true, message)) {
        fd_close(&lookup->client.fd);
    }
}

static void reply_failure(struct lookup *lookup, enum dns_code code)
{
    struct message message;
    message.size = dns_write_failure(&lookup->query, code, message.bytes);
    reply(lookup, &message);
}

static size_t present_server(const struct lookup *lookup)
{
    return (lookup->first_server + lookup->tries - 1) %
           lookup->resolver->policy->rules->resolver_count;
}

/* Each try has a new socket and id, so that an answer is hard to forge. */
static void try_next_server(struct lookup *lookup)
{
    struct resolver *resolver = lookup->resolver;
    fd_close(&lookup->server.fd);
    while (lookup->tries++ < TRIES) {
        lookup->server.fd =
            outside_connect(is_stream(lookup) ? SOCK_STREAM : SOCK_DGRAM,
                            &resolver->policy->rules->resolvers[present_server(lookup)]);
        if (getrandom(&lookup->id, sizeof lookup->id, 0) > 0 &&
            loop_add(resolver->loop, &lookup->server, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)) {
            lookup->is_sent = false;
            lookup->deadline_ms = resolver->loop->now_ms + TRY_MS;
            loop_is_due(resolver->loop, lookup->deadline_ms);
            return;
        }
        fd_close(&lookup->server.fd);
    }
    policy_note(resolver->policy,
                "the name servers in the worker's /etc/resolv.conf did not answer");
    reply_failure(lookup, DNS_SERVER_FAILURE);
}

static void ask(struct lookup *lookup)
{
    struct resolver *resolver = lookup->resolver;
    if (!policy_resolves(resolver->policy, lookup->query.name)) {
        /* Programs look addresses up in passing, and do as well without. */
        if (lookup->query.type != DNS_PTR) {
            policy_note(resolver->policy, "%s is not in the job's `network.allow`",
                        lookup->query.name);
        }
        reply_failure(lookup, DNS_NO_SUCH_NAME);
    } else if (allowance_spend(&resolver->queries, resolver->loop)) {
        lookup->first_server = resolver->good_server;
        lookup->tries = 0;
        try_next_server(lookup);
    } else {
        /* A datagram is sent again by itself. */
        policy_note(resolver->policy, "was slowed to %d name lookups a second", QUERIES_PER_SECOND);
        if (is_stream(lookup)) {
            reply_failure(lookup, DNS_SERVER_FAILURE);
        }
    }
}

static void on_client(void *context, struct watch *watch, uint32_t events)
{
    (void)watch;
    struct lookup *lookup = context;
    struct message message;
    while (is_stream(lookup) && lookup->server.fd < 0) {
        bool has_come = receive_message(lookup->client.fd, true, events, &message);
        if (has_come && dns_read_query(message.bytes, message.size, &lookup->query)) {
            ask(lookup);
        } else if (has_come || errno != EAGAIN) {
            fd_close(&lookup->client.fd);
        } else {
            return;
        }
    }
}

static void learn(void *context, const struct address *address)
{
    const struct lookup *lookup = context;
    policy_learn(lookup->resolver->policy, lookup->query.name, address);
}

/* False if this server is of no use. */
static bool converse(struct lookup *lookup, uint32_t events)
{
    struct message message;
    if (!lookup->is_sent) {
        message.size = dns_write_query(&lookup->query, lookup->id, message.bytes);
        lookup->is_sent = send_message(lookup->server.fd, is_stream(lookup), &message);
        return lookup->is_sent || errno == EAGAIN;
    }
    int code = -1;
    while (code < 0) {
        if (!receive_message(lookup->server.fd, is_stream(lookup), events, &message)) {
            return errno == EAGAIN;
        }
        code = dns_adopt_answer(&lookup->query, lookup->id, message.bytes, message.size);
    }
    if (code != DNS_NO_ERROR && code != DNS_NO_SUCH_NAME &&
        lookup->tries < lookup->resolver->policy->rules->resolver_count) {
        return false;
    }
    lookup->resolver->good_server = present_server(lookup);
    dns_each_address(message.bytes, message.size, learn, lookup);
    reply(lookup, &message);
    return true;
}

static void on_server(void *context, struct watch *watch, uint32_t events)
{
    if (!converse(context, events)) {
        try_next_server(context);
    }
    on_client(context, watch, 0);
}

static struct lookup *take_lookup(struct resolver *resolver)
{
    struct lookup *lookup = resolver->lookups;
    struct lookup *end = lookup + resolver->lookup_count;
    while (lookup < end && (lookup->client.fd >= 0 || lookup->server.fd >= 0)) {
        lookup++;
    }
    if (lookup == resolver->lookups + LOOKUPS_MAX) {
        policy_note(resolver->policy, "wanted more than %d name lookups at once", LOOKUPS_MAX);
        return NULL;
    }
    resolver->lookup_count += lookup == end;
    *lookup = (struct lookup){
        .resolver = resolver, .client = {-1, on_client, lookup}, .server = {-1, on_server, lookup}};
    return lookup;
}

void resolver_receive(struct resolver *resolver, const struct ip_packet *packet)
{
    struct lookup *lookup = take_lookup(resolver);
    if (lookup && dns_read_query(packet->segment + UDP_HEADER_SIZE, packet->size - UDP_HEADER_SIZE,
                                 &lookup->query)) {
        lookup->asker = packet->source;
        ask(lookup);
    }
}

int resolver_connect(struct resolver *resolver)
{
    struct lookup *lookup = take_lookup(resolver);
    int ends[2];
    errno = ECONNREFUSED;
    if (!lookup || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0) {
        return -1;
    }
    lookup->client.fd = ends[0];
    if (!loop_add(resolver->loop, &lookup->client, EPOLLIN | EPOLLRDHUP | EPOLLET)) {
        fd_close(&ends[1]);
    }
    return ends[1];
}

void resolver_review(struct resolver *resolver)
{
    for (struct lookup *at = resolver->lookups; at < resolver->lookups + resolver->lookup_count;
         at++) {
        if (at->server.fd >= 0 && loop_is_due(resolver->loop, at->deadline_ms)) {
            try_next_server(at);
            on_client(at, &at->client, 0);
        }
    }
}
