/*
 * The sandbox's name server. It puts the questions that the policy allows to the host's servers,
 * by the transport that they came by, and tells the policy the addresses in the answers.
 */
#pragma once

#include "sandbox/gateway/policy.h"

struct resolver;

/* Borrows both for good. NULL, with errno. */
struct resolver *resolver_new(struct loop *loop, struct policy *policy);

bool resolver_is_at(const struct resolver *resolver, const struct endpoint *target);

/* Takes a datagram that is addressed to it. */
void resolver_receive(struct resolver *resolver, const struct ip_packet *packet);

/* A stream socket that it serves, as over TCP. Returns -1, with errno. */
int resolver_connect(struct resolver *resolver);

/* Gives up on servers that are late. */
void resolver_review(struct resolver *resolver);
