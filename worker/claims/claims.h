/* Claims the jobs that there is room for, runs them, keeps their leases and reports their ends. */
#pragma once

#include "worker/services.h"

/* The most jobs that one worker runs at once, however small they are. */
#define CLAIMS_MAX_RUNS 512

struct claims;

/* Claims nothing until claims_meet_run(). */
struct claims *claims_new(const struct worker_services *services);

/* Once claims_are_settled(), and after the state has been freed. Accepts NULL. */
void claims_free(struct claims *claims);

/* There may be a job to claim. */
void claims_wake(struct claims *claims);

/* One of the running jobs may have been cancelled. */
void claims_look_for_cancels(struct claims *claims);

/*
 * Says which run of Redis has just answered. Returns true for a new one, which is sent all that it
 * may have forgotten.
 */
bool claims_meet_run(struct claims *claims, const char *run);

/* When to kill a sandbox whose claim or renewal was sent at `sent_ms`. */
int64_t leases_deadline_ms(const struct claims *claims, int64_t sent_ms);

/* Sets room aside for a live sandbox, ahead of the next claim. `loan` is NULL if there is none. */
void claims_lend(struct claims *claims, struct size size,
                 void (*done)(void *context, const struct size *loan), void *context);

/* Also zeroes *loan. */
void claims_take_back(struct claims *claims, struct size *loan);

const char *claims_worker_id(const struct claims *claims);

/* The worker as the API shows it: JSON, to be freed. */
char *claims_report(const struct claims *claims);

/* Claims no more. Jobs that still run after `grace_ms` go back to the queue. May be repeated. */
void claims_drain(struct claims *claims, int64_t grace_ms);

/* It is draining, no job runs, and Redis has every result or has been given up on. */
bool claims_are_settled(const struct claims *claims);

/* As claims_wake(), for work that may come before the jobs that were claimed ahead. */
void claims_hear_of_line(struct claims *claims);
