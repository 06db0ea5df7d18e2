/*
 * mayfly-gateway: one sandbox's only way out. It reads the packets that the sandbox sends, and
 * makes ordinary sockets on the host for those that its policy allows. Its keeper has left it no
 * privilege, no files and few system calls, in the cgroup of the job. With any word, the job is
 * in a guest, whose link is not the listener's.
 */
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/wire/packet.h"
#include "sandbox/gateway/link.h"
#include "sandbox/gateway/tcp.h"
#include "sandbox/gateway/udp.h"

#define PACKETS_AT_ONCE 64

struct gateway {
    struct loop loop;
    struct watch worker, link, guest;
    struct resolver *resolver;
    struct tcp *tcp;
    struct udp *udp;
    int64_t settled_ms; /* when a report is due at the latest */
    struct policy policy;
};

static void review(struct gateway *gateway, bool has_new_policy)
{
    tcp_review(gateway->tcp, has_new_policy);
    udp_review(gateway->udp, has_new_policy);
    resolver_review(gateway->resolver);
}

static void on_link(void *context, struct watch *watch, uint32_t events)
{
    if (events & EPOLLHUP) {
        _exit(EXIT_FAILURE);
    }
    struct gateway *gateway = context;
    struct link_frame frame;
    struct ip_packet packet;
    for (int count = 0; count < PACKETS_AT_ONCE && link_receive(watch->fd, &frame, &packet);
         count++) {
        if (packet.protocol == IPPROTO_TCP) {
            tcp_receive(gateway->tcp, &packet);
        } else if (resolver_is_at(gateway->resolver, &packet.target)) {
            resolver_receive(gateway->resolver, &packet);
        } else {
            udp_receive(gateway->udp, &packet);
        }
    }
}

static void on_worker(void *context, struct watch *watch, uint32_t events)
{
    (void)events;
    struct gateway *gateway = context;
    enum gateway_request request;
    struct error err;
    AUTO_CLOSE int file = -1;
    bool has_come = packet_receive(watch->fd, &request, sizeof request, &file, &err);
    gateway->loop.now_ms = clock_boot_ms();
    if (has_come && request == GATEWAY_SETTLE) {
        gateway->settled_ms = gateway->loop.now_ms + GATEWAY_SETTLE_MS;
    } else if (has_come && policy_load(&gateway->policy, file, &err)) {
        review(gateway, true);
    } else {
        _exit(EXIT_FAILURE);
    }
}

static void report_once_settled(struct gateway *gateway)
{
    struct pollfd links[] = {{GATEWAY_TUN_FD, POLLIN, 0}, {GATEWAY_JOB_FD, POLLIN, 0}};
    if (gateway->settled_ms == NEVER || (!loop_is_due(&gateway->loop, gateway->settled_ms) &&
                                         (poll(links, 2, 0) > 0 || tcp_is_sending(gateway->tcp)))) {
        return;
    }
    struct gateway_report *report = &gateway->policy.report;
    if (tcp_is_sending(gateway->tcp)) {
        policy_note(&gateway->policy,
                    "ended with bytes unsent, which their receiver did not take in %d seconds",
                    GATEWAY_SETTLE_MS / 1000);
    }
    packet_send(GATEWAY_WORKER_FD, report, sizeof *report, -1, &(struct error){0});
    *report = (struct gateway_report){0};
    gateway->settled_ms = NEVER;
}

static bool start(struct gateway *gateway, bool has_guest)
{
    struct loop *loop = &gateway->loop;
    *loop = (struct loop){.epoll_fd = epoll_create1(0), .due_ms = NEVER};
    gateway->worker = (struct watch){GATEWAY_WORKER_FD, on_worker, gateway};
    gateway->link = (struct watch){GATEWAY_TUN_FD, on_link, gateway};
    gateway->guest = (struct watch){GATEWAY_JOB_FD, on_link, gateway};
    gateway->settled_ms = NEVER;
    gateway->resolver = resolver_new(loop, &gateway->policy);
    gateway->tcp = tcp_new(loop, &gateway->policy, gateway->resolver);
    gateway->udp = udp_new(loop, &gateway->policy);
    return gateway->resolver && gateway->tcp && gateway->udp &&
           policy_init(&gateway->policy, &(struct error){0}) &&
           loop_add(loop, &gateway->worker, EPOLLIN) && loop_add(loop, &gateway->link, EPOLLIN) &&
           (!has_guest || loop_add(loop, &gateway->guest, EPOLLIN));
}

int main(int argc, char **argv)
{
    (void)argv;
    /* Its tables take memory only as they fill. */
    static struct gateway gateway;
    if (!start(&gateway, argc > 1)) {
        fputs("mayfly-gateway is a sandbox's network, and only mayfly starts it\n", stderr);
        return 2;
    }
    while (!gateway.policy.rules) {
        on_worker(&gateway, &gateway.worker, 0);
    }
    for (;;) {
        if (loop_turn(&gateway.loop)) {
            review(&gateway, false);
        }
        report_once_settled(&gateway);
    }
}
