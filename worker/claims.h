/* Claims the jobs that there is room for, runs them, keeps their leases and reports their ends. */
#pragma once

#include "worker/layers.h"

/* The most jobs that one worker runs at once, however small they are. */
#define CLAIMS_MAX_RUNS 512

struct claims;

/* `whole` is the largest job that the worker takes; CPU is overcommitted on top of it. */
struct claims *claims_new(const struct worker_services *services, struct layers *layers,
                          struct size whole);

/* Once claims_are_settled(), and after the state has been freed. Accepts NULL. */
void claims_free(struct claims *claims);

/* There may be a job to claim. */
void claims_wake(struct claims *claims);

/* Claims no more. Jobs that still run after `grace_ms` go back to the queue. May be repeated. */
void claims_drain(struct claims *claims, int64_t grace_ms);

/* It is draining, no job runs, and Redis has every result or has been given up on. */
bool claims_are_settled(const struct claims *claims);
