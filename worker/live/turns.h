/* Lets a few pieces of work run at once, each with a thread to itself. The rest wait in order. */
#pragma once

#include "lib/pool/pool.h"

struct turns;

struct turns *turns_new(struct event_base *base, int count, struct error *err);

/* Runs the loop until no turn is held. Accepts NULL. */
void turns_free(struct turns *turns);

struct pool *turns_threads(const struct turns *turns);

/* `begin` fires from the loop, and then turns_end() is due. */
void turns_ask(struct turns *turns, pool_fn *begin, void *context);
void turns_end(struct turns *turns);
