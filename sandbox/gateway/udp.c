#include "sandbox/gateway/udp.h"

#include <sys/epoll.h>

#include "lib/base/cleanup.h"
#include "sandbox/gateway/link.h"

#define FLOWS_MAX 256
#define IDLE_MS 180000
#define DATAGRAMS_AT_ONCE 32

struct flow {
    struct udp *udp;
    struct watch outside;
    struct endpoint source, target;
    int64_t used_ms;
};

struct udp {
    struct loop *loop;
    struct policy *policy;
    size_t flow_count; /* those that were closed included */
    struct flow flows[FLOWS_MAX];
};

struct udp *udp_new(struct loop *loop, struct policy *policy)
{
    struct udp *udp = calloc(1, sizeof *udp);
    if (udp) {
        udp->loop = loop;
        udp->policy = policy;
    }
    return udp;
}

/* A closed port is the one obstacle that every UDP socket is told of, so it stands for all. */
static void pass_back_error(const struct flow *flow, int errnum)
{
    uint8_t header[UDP_HEADER_SIZE];
    if (errnum != EAGAIN && errnum != ENOBUFS && errnum != EMSGSIZE) {
        link_send_error(&(struct ip_packet){IPPROTO_UDP, flow->source, flow->target, header,
                                            sizeof header, sizeof header},
                        ECONNREFUSED);
    }
}

static void on_outside(void *context, struct watch *watch, uint32_t events)
{
    (void)events;
    struct flow *flow = context;
    uint8_t segment[IP_PACKET_MAX];
    for (int i = 0; i < DATAGRAMS_AT_ONCE; i++) {
        ssize_t size =
            recv(watch->fd, segment + UDP_HEADER_SIZE, sizeof segment - UDP_HEADER_SIZE, 0);
        if (size < 0) {
            pass_back_error(flow, errno);
            return;
        }
        flow->used_ms = flow->udp->loop->now_ms;
        link_send(&(struct ip_packet){IPPROTO_UDP, flow->target, flow->source, segment,
                                      UDP_HEADER_SIZE + (size_t)size, UDP_HEADER_SIZE});
    }
}

static void close_flow(struct flow *flow)
{
    fd_close(&flow->outside.fd);
    flow->used_ms = 0;
}

/* The flow that was idle longest makes room. */
static struct flow *take_place(struct udp *udp)
{
    if (udp->flow_count < FLOWS_MAX) {
        return &udp->flows[udp->flow_count++];
    }
    struct flow *oldest = udp->flows;
    for (struct flow *flow = udp->flows; flow < udp->flows + FLOWS_MAX; flow++) {
        oldest = flow->used_ms < oldest->used_ms ? flow : oldest;
    }
    close_flow(oldest);
    return oldest;
}

static struct flow *open_flow(struct udp *udp, const struct ip_packet *packet)
{
    if (!policy_reaches(udp->policy, &packet->target)) {
        link_send_error(packet, ECONNREFUSED);
        return NULL;
    }
    if (!policy_may_open(udp->policy, udp->loop)) {
        return NULL;
    }
    union socket_address address = outside_address(&packet->target);
    struct flow *flow = take_place(udp);
    *flow = (struct flow){.udp = udp,
                          .outside = {outside_connect(SOCK_DGRAM, &address), on_outside, flow},
                          .source = packet->source,
                          .target = packet->target};
    if (!loop_add(udp->loop, &flow->outside, EPOLLIN)) {
        pass_back_error(flow, errno);
        return NULL;
    }
    loop_is_due(udp->loop, udp->loop->now_ms + IDLE_MS);
    return flow;
}

static struct flow *find_flow(struct udp *udp, const struct ip_packet *packet)
{
    for (struct flow *flow = udp->flows; flow < udp->flows + udp->flow_count; flow++) {
        if (flow->outside.fd >= 0 && endpoint_equal(&flow->source, &packet->source) &&
            endpoint_equal(&flow->target, &packet->target)) {
            return flow;
        }
    }
    return NULL;
}

void udp_receive(struct udp *udp, const struct ip_packet *packet)
{
    struct flow *flow = find_flow(udp, packet) ?: open_flow(udp, packet);
    if (!flow) {
        return;
    }
    flow->used_ms = udp->loop->now_ms;
    if (send(flow->outside.fd, packet->segment + UDP_HEADER_SIZE, packet->size - UDP_HEADER_SIZE,
             0) < 0) {
        pass_back_error(flow, errno);
    }
}

void udp_review(struct udp *udp, bool has_new_policy)
{
    for (struct flow *flow = udp->flows; flow < udp->flows + udp->flow_count; flow++) {
        if (flow->outside.fd >= 0 &&
            (loop_is_due(udp->loop, flow->used_ms + IDLE_MS) ||
             (has_new_policy && !policy_reaches(udp->policy, &flow->target)))) {
            close_flow(flow);
        }
    }
}
