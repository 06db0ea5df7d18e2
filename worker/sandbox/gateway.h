/* The worker's end of a sandbox's gateway: it gives the policy, and hears what was refused. */
#pragma once

#include "schemas/network.h"
#include "state/surroundings.h"

struct gateway;

/* All of a worker's gateways, whose policies follow the fleet's addresses as they change. */
struct gateways;

struct gateways *gateways_new(struct event_base *base, struct surroundings *surroundings);

/* Free every gateway first. Accepts NULL. */
void gateways_free(struct gateways *gateways);

/* Takes the descriptor of sandbox_take_gateway(). `died` fires at most once. */
struct gateway *gateway_new(struct gateways *gateways, int fd, void (*died)(void *context),
                            void *context);

/* The sandbox loses its network. Cancels the callbacks, and is safe inside one. Accepts NULL. */
void gateway_free(struct gateway *gateway);

/*
 * Nothing passes before the first call, so there is no need to wait after it. A later call ends the
 * connections that it no longer allows. Holds on to both lists; `allow_private` may be NULL.
 */
bool gateway_allow(struct gateway *gateway, const struct network *network, json_t *allow_private,
                   struct error *err);

/*
 * Once the sandbox's processes are dead: waits until what they wrote has left the host's hands, for
 * a few seconds at most. `notes` says what was refused, and may be ""; it is NULL if the gateway
 * has died.
 */
void gateway_settle(struct gateway *gateway, void (*done)(void *context, const char *notes));

/* What gateway_allow() sends, for a caller that has no loop. */
bool gateway_send_policy(int fd, const struct network *network, const struct guard *guard,
                         struct error *err);
