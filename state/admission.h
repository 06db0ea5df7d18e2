/* How jobs get in: reserved, sent, confirmed, and admitted to the ready set. */
#pragma once

#include "schemas/job.h"
#include "schemas/project.h"
#include "state/state.h"
#include "state/submission.h"
#include "state/topics.h"

/* Some jobs of one request. No call takes more than would hold Redis up: see the bound below. */
struct submissions {
    const char *project;
    const char *batch; /* may be NULL */
    struct submission *jobs;
    size_t count;
};

#define SUBMISSIONS_PER_CALL 250 /* within listing.lua's MOST_AT_ONCE */

void state_reserve(struct state *state, struct submissions some, redis_done *done, void *context);

/* Pins each job's template and fills its reservation; or fails, with *at_fault a job's index. */
bool state_reserve_read(const struct redis_reply *reply, struct submissions some, size_t *at_fault,
                        struct error *err);

/* Undoes those of the reservations that are new. */
void state_withdraw(struct state *state, struct submissions some, redis_done *done, void *context);

void state_confirm(struct state *state, struct submissions some, redis_done *done, void *context);

/* Admits jobs that do not come through Kafka. The offset in its reply is 0 if it took none. */
void state_admit_directly(struct state *state, struct submissions some, redis_done *done,
                          void *context);

/* One message from Kafka. Owns its members. Of an order to cancel, `job` only has the document. */
struct arrival {
    int64_t offset, timestamp_ms;
    char *batch; /* may be NULL */
    char *fault; /* NULL, or why it is no job; job.document is then the message as it came */
    struct submission job;
};

struct partition_position {
    const char *project, *topic;
    struct strand strand;
    int32_t partition;
    int64_t offset; /* the next to admit, as far as the caller knows */
};

/* With no arrivals it only asks. `bound` is the weight of ready jobs at which a queue is full. */
void state_admit(struct state *state, const struct partition_position *position, int64_t bound,
                 const struct arrival *arrivals, size_t count, redis_done *done, void *context);

struct admission {
    int64_t offset;       /* the next to admit, whether or not the arrivals were taken */
    int64_t timestamp_ms; /* of the message before that */
    bool should_pause;
};

struct admission state_admit_read(const struct redis_reply *reply);
