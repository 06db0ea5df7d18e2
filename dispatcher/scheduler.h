/* Fires schedules' ticks. Every dispatcher has one, and they share the work through Redis. */
#pragma once

#include "dispatcher/services.h"
#include "schemas/schedule.h"
#include "state/submission.h"

struct scheduler;

/* Borrows the services. Once they are stopping it takes no more ticks. */
struct scheduler *scheduler_new(struct services *services);

/* After the producer and the state, which end what it has under way. Accepts NULL. */
void scheduler_free(struct scheduler *scheduler);

/* As submission_init(), for the schedule's run at this time. */
bool submission_init_tick(struct submission *submission, const struct schedule *schedule,
                          int64_t tick_ms, const struct project *project, struct error *err);
