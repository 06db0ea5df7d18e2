/* All of a worker's live sandboxes, which it holds under one lease. */
#pragma once

#include "worker/claims/claims.h"

struct lives;

/* Listens for dispatchers, and runs the loop until Redis has heard of it. Borrows both. */
struct lives *lives_new(const struct worker_services *services, struct claims *claims,
                        struct error *err);

/* Redis may have forgotten something. */
void lives_resync(struct lives *lives);

/*
 * Takes no more, and pauses those that run. One whose files cannot be stored is tried again for
 * `grace_ms`, and then lost. A negative one loses them all at once. May be repeated.
 */
void lives_drain(struct lives *lives, int64_t grace_ms);

/* It is draining, none runs, and Redis has been told or has been given up on. */
bool lives_are_settled(const struct lives *lives);

/* Once they are settled, and after the state has been freed. Accepts NULL. */
void lives_free(struct lives *lives);
