/* The sandbox's UDP: each pair of endpoints has a connected socket on the host. */
#pragma once

#include "sandbox/gateway/policy.h"

struct udp;

/* Borrows both for good. NULL, with errno. */
struct udp *udp_new(struct loop *loop, struct policy *policy);

void udp_receive(struct udp *udp, const struct ip_packet *packet);

/* As tcp_review(). */
void udp_review(struct udp *udp, bool has_new_policy);
