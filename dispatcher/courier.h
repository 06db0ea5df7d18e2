/* Sends the webhooks that are due, each at least once. Every dispatcher has one. */
#pragma once

#include "dispatcher/services.h"

struct courier;

/* Borrows the services. */
struct courier *courier_new(struct services *services, struct error *err);

/* Takes no more. What is under way gets a moment to end, and is then handed back. */
void courier_stop(struct courier *courier);
bool courier_is_stopped(const struct courier *courier);

/* After the state, which ends its calls. Accepts NULL. */
void courier_free(struct courier *courier);
