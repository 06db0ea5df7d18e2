/*
 * The sandbox's TCP connections. A SYN is held back while a socket on the host connects, so the job
 * sees the true outcome. From then on its packets are mirrored: written back to the sandbox's own
 * kernel, addressed to our listener there. So that kernel speaks TCP, and we join two sockets.
 */
#pragma once

#include "sandbox/gateway/resolver.h"

struct tcp;

/* Borrows all three for good. NULL, with errno. */
struct tcp *tcp_new(struct loop *loop, struct policy *policy, struct resolver *resolver);

void tcp_receive(struct tcp *tcp, struct ip_packet *packet);

/* Ends what has run out of time, or with `has_new_policy` what that no longer allows. */
void tcp_review(struct tcp *tcp, bool has_new_policy);

/* Whether the sandbox has bytes or an end of file that a socket on the host has yet to take. */
bool tcp_is_sending(const struct tcp *tcp);
