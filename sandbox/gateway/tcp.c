#include "sandbox/gateway/tcp.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>

#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "sandbox/gateway/link.h"
#include "sandbox/gateway/stream.h"

#define OPEN_MAX 1024

/* Places are used in turn, so a closed connection's last packets still find their way. */
#define PLACES 4096

/* A place has this many ports on the mirror, so that no port comes back while in TIME_WAIT. */
#define PORTS_PER_PLACE 15

#define ACCEPT_MS 30000
#define BROKEN_MS 60000   /* for the other end to take what came before a reset */
#define ABANDONED_MS 3000 /* a SYN that is still awaited is repeated by then */
#define KEEPALIVE_S 60
#define INSIDE_BUFFER_SIZE (256 * 1024)

#define STREAM_EVENTS (EPOLLIN | EPOLLOUT | EPOLLET)

enum phase {
    CLOSED,
    CONNECTING, /* on the host; the job's SYN is held */
    ACCEPTING,
    JOINED,
};

struct connection {
    struct tcp *tcp;
    struct connection *next; /* in its bucket */
    enum phase phase;
    struct endpoint source, target;
    uint16_t mirror_port; /* 0 in a place that was never used */
    struct stream_end inside, outside;
    int64_t asked_ms; /* when its SYN last came */
    int64_t deadline_ms;
    bool is_acknowledged; /* the job has answered the listener's SYN */
    uint32_t first_sequence;
    size_t syn_size;
    uint8_t syn[TCP_HEADER_MAX];
};

struct tcp {
    struct loop *loop;
    struct policy *policy;
    struct resolver *resolver;
    struct watch listener;
    struct endpoint listening, mirror;
    size_t open_count;
    size_t turn; /* counts the places gone through */
    struct connection *buckets[PLACES];
    struct connection places[PLACES];
};

static struct tcphdr header_of(const struct ip_packet *packet)
{
    struct tcphdr header;
    memcpy(&header, packet->segment, sizeof header);
    return header;
}

static void send_reset(const struct ip_packet *cause)
{
    struct tcphdr seen = header_of(cause);
    struct tcphdr reset = {.th_off = sizeof reset / 4, .th_flags = TH_RST};
    if (seen.th_flags & TH_ACK) {
        reset.th_seq = seen.th_ack;
    } else {
        reset.th_ack = htonl(ntohl(seen.th_seq) + 1);
        reset.th_flags |= TH_ACK;
    }
    if (!(seen.th_flags & TH_RST)) {
        link_send(&(struct ip_packet){IPPROTO_TCP, cause->target, cause->source, (uint8_t *)&reset,
                                      sizeof reset, sizeof reset});
    }
}

/* A socket that is busy in connect() overlooks ICMP, so a reset follows it. */
static void turn_down(const struct ip_packet *syn, int errnum)
{
    if (errnum != ECONNREFUSED) {
        link_send_error(syn, errnum);
    }
    send_reset(syn);
}

static struct ip_packet held_syn(struct connection *connection)
{
    return (struct ip_packet){IPPROTO_TCP,     connection->source,   connection->target,
                              connection->syn, connection->syn_size, connection->syn_size};
}

static void mirror_to_listener(const struct connection *connection, struct ip_packet packet)
{
    packet.source = (struct endpoint){connection->tcp->mirror.address, connection->mirror_port};
    packet.target = connection->tcp->listening;
    link_send(&packet);
}

static void set_deadline(struct connection *connection, int64_t delay_ms)
{
    struct loop *loop = connection->tcp->loop;
    connection->deadline_ms = loop->now_ms + delay_ms;
    loop_is_due(loop, connection->deadline_ms);
}

static void close_connection(struct connection *connection, bool is_reset)
{
    if (connection->phase != CLOSED) {
        stream_close(&connection->inside, is_reset);
        stream_close(&connection->outside, is_reset);
        connection->phase = CLOSED;
        connection->tcp->open_count--;
    }
}

static struct connection **bucket_of(struct tcp *tcp, const struct endpoint *source)
{
    return &tcp->buckets[source->port % PLACES];
}

/* Its later packets are strangers. */
static void forget(struct connection *connection)
{
    close_connection(connection, true);
    struct connection **link = bucket_of(connection->tcp, &connection->source);
    while (*link && *link != connection) {
        link = &(*link)->next;
    }
    if (*link) {
        *link = connection->next;
    }
}

static void fail(struct connection *connection, int errnum)
{
    struct ip_packet syn = held_syn(connection);
    turn_down(&syn, errnum);
    forget(connection);
}

static void finish_connecting(struct connection *connection)
{
    struct pollfd outside = {.fd = connection->outside.watch.fd, .events = POLLOUT};
    int errnum = 0;
    if (poll(&outside, 1, 0) <= 0) {
        return;
    }
    getsockopt(outside.fd, SOL_SOCKET, SO_ERROR, &errnum, &(socklen_t){sizeof errnum});
    /* These two come only from a connection that was made. */
    if (errnum == ECONNRESET || errnum == EPIPE) {
        stream_break(&connection->outside, errnum);
    }
    if (errnum == ETIMEDOUT) {
        forget(connection);
    } else if (errnum != 0 && !connection->outside.is_broken) {
        fail(connection, errnum);
    } else {
        connection->phase = ACCEPTING;
        set_deadline(connection, ACCEPT_MS);
        mirror_to_listener(connection, held_syn(connection));
    }
}

static void on_stream(void *context, struct watch *watch, uint32_t events)
{
    struct connection *connection = context;
    struct stream_end *inside = &connection->inside;
    struct stream_end *outside = &connection->outside;
    if (connection->phase == CONNECTING) {
        finish_connecting(connection);
    }
    if (connection->phase != JOINED) {
        return;
    }
    bool is_inside = watch == &inside->watch;
    stream_pump(is_inside ? inside : outside, is_inside ? outside : inside, events);
    bool is_broken = inside->is_broken || outside->is_broken;
    if (stream_is_over(inside, outside)) {
        close_connection(connection, is_broken);
    } else if (is_broken && connection->deadline_ms == NEVER) {
        set_deadline(connection, BROKEN_MS);
    }
}

/* Keepalives find a peer that has gone without a word: on the inside, a socket that was closed. */
static void tune(int fd)
{
    static const int options[][3] = {{IPPROTO_TCP, TCP_NODELAY, 1},
                                     {IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_S},
                                     {SOL_SOCKET, SO_KEEPALIVE, 1}};
    for (size_t i = 0; i < ARRAY_LENGTH(options); i++) {
        setsockopt(fd, options[i][0], options[i][1], &options[i][2], sizeof options[i][2]);
    }
}

static struct connection *find_mirrored(struct tcp *tcp, const struct endpoint *peer)
{
    struct connection *connection = &tcp->places[peer->port % PLACES];
    struct endpoint mirror = {tcp->mirror.address, connection->mirror_port};
    return mirror.port != 0 && endpoint_equal(peer, &mirror) ? connection : NULL;
}

static void on_listener(void *context, struct watch *watch, uint32_t events)
{
    (void)events;
    struct tcp *tcp = context;
    struct sockaddr_in from = {0};
    AUTO_CLOSE int fd =
        accept4(watch->fd, (struct sockaddr *)&from, &(socklen_t){sizeof from}, SOCK_NONBLOCK);
    struct endpoint peer = {address_from_native(&from.sin_addr, sizeof from.sin_addr),
                            ntohs(from.sin_port)};
    struct connection *connection = find_mirrored(tcp, &peer);
    if (fd < 0 || !connection || connection->phase != ACCEPTING) {
        stream_close(&(struct stream_end){.watch.fd = fd_steal(&fd)}, true);
        return;
    }
    connection->phase = JOINED;
    connection->deadline_ms = NEVER;
    connection->inside.watch.fd = fd_steal(&fd);
    if (!loop_add(tcp->loop, &connection->inside.watch, STREAM_EVENTS)) {
        forget(connection);
    }
}

/* The job's kernel does not say when a connect() is given up. */
static bool make_room(struct tcp *tcp)
{
    for (size_t i = 0; i < PLACES && tcp->open_count == OPEN_MAX; i++) {
        struct connection *connection = &tcp->places[(tcp->turn + i) % PLACES];
        if (connection->phase == CONNECTING &&
            tcp->loop->now_ms - connection->asked_ms > ABANDONED_MS) {
            forget(connection);
        }
    }
    if (tcp->open_count == OPEN_MAX) {
        policy_note(tcp->policy, "wanted more than %d connections at once", OPEN_MAX);
    }
    return tcp->open_count < OPEN_MAX;
}

static struct connection *add_connection(struct tcp *tcp, const struct ip_packet *syn, int fd)
{
    while (tcp->places[tcp->turn % PLACES].phase != CLOSED) {
        tcp->turn++;
    }
    struct connection *connection = &tcp->places[tcp->turn % PLACES];
    if (connection->mirror_port != 0) {
        forget(connection);
    }
    struct connection **bucket = bucket_of(tcp, &syn->source);
    *connection = (struct connection){
        .tcp = tcp,
        .next = *bucket,
        .phase = CONNECTING,
        .source = syn->source,
        .target = syn->target,
        .mirror_port = (uint16_t)(PLACES + tcp->turn++ % ((size_t)PLACES * PORTS_PER_PLACE)),
        .inside.watch = {-1, on_stream, connection},
        .outside.watch = {fd, on_stream, connection},
        .asked_ms = tcp->loop->now_ms,
        .deadline_ms = NEVER,
        .first_sequence = header_of(syn).th_seq,
        .syn_size = syn->header_size,
    };
    memcpy(connection->syn, syn->segment, syn->header_size);
    *bucket = connection;
    tcp->open_count++;
    return connection;
}

static bool is_allowed(struct tcp *tcp, const struct endpoint *target)
{
    return resolver_is_at(tcp->resolver, target) || policy_reaches(tcp->policy, target);
}

static void open_connection(struct tcp *tcp, const struct ip_packet *syn)
{
    if (!is_allowed(tcp, &syn->target) || !make_room(tcp)) {
        turn_down(syn, ECONNREFUSED);
        return;
    }
    /* The SYN comes again by itself. */
    if (!policy_may_open(tcp->policy, tcp->loop)) {
        return;
    }
    union socket_address address = outside_address(&syn->target);
    int fd = resolver_is_at(tcp->resolver, &syn->target) ? resolver_connect(tcp->resolver)
                                                         : outside_connect(SOCK_STREAM, &address);
    if (fd < 0) {
        turn_down(syn, errno);
        return;
    }
    tune(fd);
    struct connection *connection = add_connection(tcp, syn, fd);
    if (!loop_add(tcp->loop, &connection->outside.watch, STREAM_EVENTS)) {
        fail(connection, errno);
    }
}

static void receive_from_job(struct tcp *tcp, const struct ip_packet *packet)
{
    struct connection *connection = *bucket_of(tcp, &packet->source);
    while (connection && !(endpoint_equal(&connection->source, &packet->source) &&
                           endpoint_equal(&connection->target, &packet->target))) {
        connection = connection->next;
    }
    struct tcphdr header = header_of(packet);
    bool is_syn = (header.th_flags & (TH_SYN | TH_ACK | TH_RST)) == TH_SYN;
    if (connection && is_syn &&
        (connection->phase == CLOSED || header.th_seq != connection->first_sequence)) {
        forget(connection);
        connection = NULL;
    }
    if (!connection && is_syn) {
        open_connection(tcp, packet);
    } else if (!connection) {
        send_reset(packet);
    } else if (connection->phase == CONNECTING) {
        connection->asked_ms = tcp->loop->now_ms;
    } else {
        mirror_to_listener(connection, *packet);
        /* A reset that ends the handshake, rather than following it, leaves nothing to accept. */
        if (connection->phase == ACCEPTING && (header.th_flags & TH_RST) &&
            !connection->is_acknowledged) {
            close_connection(connection, true);
        }
        connection->is_acknowledged |= (header.th_flags & (TH_ACK | TH_RST)) == TH_ACK;
    }
}

void tcp_receive(struct tcp *tcp, struct ip_packet *packet)
{
    if (!endpoint_equal(&packet->source, &tcp->listening)) {
        receive_from_job(tcp, packet);
        return;
    }
    const struct connection *connection = find_mirrored(tcp, &packet->target);
    if (!connection) {
        send_reset(packet);
        return;
    }
    packet->source = connection->target;
    packet->target = connection->source;
    link_send(packet);
}

static size_t places_used(const struct tcp *tcp)
{
    return tcp->turn < PLACES ? tcp->turn : PLACES;
}

void tcp_review(struct tcp *tcp, bool has_new_policy)
{
    for (struct connection *at = tcp->places; at < tcp->places + places_used(tcp); at++) {
        if (at->phase == CLOSED || (!loop_is_due(tcp->loop, at->deadline_ms) &&
                                    (!has_new_policy || is_allowed(tcp, &at->target)))) {
            continue;
        }
        if (at->phase == JOINED) {
            close_connection(at, true);
        } else {
            fail(at, ECONNREFUSED);
        }
    }
}

bool tcp_is_sending(const struct tcp *tcp)
{
    for (const struct connection *at = tcp->places; at < tcp->places + places_used(tcp); at++) {
        if (at->phase >= ACCEPTING && !at->inside.is_drained && !at->outside.is_broken) {
            return true;
        }
    }
    return false;
}

struct tcp *tcp_new(struct loop *loop, struct policy *policy, struct resolver *resolver)
{
    struct tcp *tcp = calloc(1, sizeof *tcp);
    if (!tcp) {
        return NULL;
    }
    tcp->loop = loop;
    tcp->policy = policy;
    tcp->resolver = resolver;
    tcp->listener = (struct watch){GATEWAY_LISTENER_FD, on_listener, tcp};
    tcp->listening = link_endpoint(LINK_IPV4, LINK_LISTENER_PORT);
    tcp->mirror = link_endpoint(LINK_MIRROR, 0);
    /* What it accepts inherits these. With no distance to cover, more buffer is only more memory.
     */
    tune(GATEWAY_LISTENER_FD);
    setsockopt(GATEWAY_LISTENER_FD, SOL_SOCKET, SO_SNDBUF, &(int){INSIDE_BUFFER_SIZE}, sizeof(int));
    setsockopt(GATEWAY_LISTENER_FD, SOL_SOCKET, SO_RCVBUF, &(int){INSIDE_BUFFER_SIZE}, sizeof(int));
    if (!loop_add(loop, &tcp->listener, EPOLLIN)) {
        free(tcp);
        return NULL;
    }
    return tcp;
}
