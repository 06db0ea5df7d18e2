/* A schedule, as users write it. */
#pragma once

#include "schemas/cron.h"
#include "schemas/pipeline.h"

#define SCHEDULE_MAX_BYTES JOB_MAX_BYTES

struct schedule {
    json_t *document; /* owned, as are `job` and `pipeline`; the other members borrow from it */
    const char *name, *cron, *timezone;
    int overlap, catch_up; /* lua/ticks.lua acts on them */
    bool paused;
    struct job *job; /* it has one of these two */
    struct pipeline *pipeline;
};

extern const struct table schedule_table;

/* Shorter than other names, since it starts the ids of the schedule's jobs. */
extern const struct text_rule schedule_name_rule;

/* As job_read(), into a schedule that starts zeroed. Clear it after a failure too. */
bool schedule_read(struct schedule *schedule, json_t *document, enum typing typing,
                   struct error *err);
void schedule_clear(struct schedule *schedule);

/* A new reference. Its job or pipeline is as it was read: what that leaves out, the project sets.
 */
json_t *schedule_write(const struct schedule *schedule);

/* The document of the run for this time, as a new reference: always the same, with the same id. */
json_t *schedule_run(const struct schedule *schedule, int64_t tick_ms);
