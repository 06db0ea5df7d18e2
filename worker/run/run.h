/* One attempt at a job: sandbox, inputs, command, outputs. */
#pragma once

#include "state/attempts.h"
#include "worker/services.h"

struct run;

/*
 * Copies the claim. The sandbox is killed at `deadline_ms`
 * unless that is moved. `ended` fires once, when the sandbox is gone and run_ending() is known.
 */
struct run *run_new(const struct worker_services *services, const struct claim *claim,
                    int64_t deadline_ms, void (*ended)(void *context), void *context);

/* Does nothing if it has been cancelled or abandoned. */
void run_start(struct run *run);

/* Starts the count of each way to end at 0. */
void run_declare_outcomes(void);

/* After `ended`. */
void run_free(struct run *run);

/* What it takes of the worker's room. */
struct size run_size(const struct run *run);

/* Its `attempt` is set from the start, and the rest at the end. */
const struct ending *run_ending(const struct run *run);

void run_renew(struct run *run, int64_t deadline_ms);

/*
 * Kills the sandbox and ends the attempt with no result, as VERDICT_LOST or VERDICT_RETURNED, or
 * as unstarted if it is. Does nothing if it has ended. With no cause, nothing was amiss.
 */
void run_abandon(struct run *run, enum verdict verdict, const char *cause);

/* Sends the command SIGTERM, and kills it after the grace time. May be repeated. */
void run_cancel(struct run *run);

/* Fills in the claim and the job, which the caller clears. False if the attempt does not count. */
bool run_reclaim(const struct run *run, struct reclaim *reclaim);

/* Roughly the memory that it holds, once it has ended. */
size_t run_weight(const struct run *run);
