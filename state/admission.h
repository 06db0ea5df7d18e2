/* How jobs get in: reserved, sent, confirmed, and admitted to the ready set. */
#pragma once

#include "schemas/job.h"
#include "state/state.h"
#include "state/topics.h"

/* A job as it is handed to Kafka and Redis. Owns its members. Starts zeroed. */
struct submission {
    char *id, *queue, *template;
    char *labels;  /* as JSON, or NULL */
    char *sources; /* the ids of the jobs whose outputs it needs, with spaces between; or NULL */
    int64_t generation; /* how often it has been retried by hand */
    enum priority priority;
    struct size size;
    int64_t delay_ms, run_at_ms, expires_ms;
    bool at_most_once;
    struct concurrency concurrency;
    GBytes *document;
    GBytes *digest; /* of the document; may be NULL for a message that is no job */
};

/* job->id must be set. */
bool submission_init(struct submission *submission, const struct job *job, struct error *err);
void submission_clear(struct submission *submission);

struct size job_size(const struct job *job);

/* Some jobs of one request. No call takes more than would hold Redis up: see the bound below. */
struct submissions {
    const char *project;
    const char *batch; /* may be NULL */
    const struct submission *jobs;
    size_t count;
};

#define SUBMISSIONS_PER_CALL 200

enum reservation {
    RESERVATION_NEW,    /* made by this call */
    RESERVATION_UNSENT, /* made earlier, and Kafka may not have the job */
    RESERVATION_KNOWN,  /* the job is in */
};

void state_reserve(struct state *state, struct submissions some, redis_done *done, void *context);

/* Fills one of `reservations` for each job; or fails, with *at_fault the index of a job. */
bool state_reserve_read(const struct redis_reply *reply, enum reservation *reservations,
                        size_t *at_fault, struct error *err);

/* Undoes those of the reservations that are new. */
void state_withdraw(struct state *state, struct submissions some,
                    const enum reservation *reservations, redis_done *done, void *context);

void state_confirm(struct state *state, struct submissions some, redis_done *done, void *context);

/* Admits jobs that do not come through Kafka. */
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
    struct lane lane;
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
