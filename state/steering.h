/* What operators do: cancel and retry jobs, pause queues, and look at the fleet. */
#pragma once

#include "state/admission.h"

enum intervention {
    INTERVENTION_CANCEL,
    INTERVENTION_RETRY,
};

#define INTERVENTIONS_PER_CALL 100

/*
 * The reply is a list of preparations: one for each job, or for the first few if they are large.
 * Unless `finished_by_ms` is 0, no retry is due for a job that had not ended by then.
 */
void state_prepare(struct state *state, const char *project, enum intervention intervention,
                   bool of_pipelines, int64_t finished_by_ms, char *const *ids, size_t count,
                   redis_done *done, void *context);

/* What Kafka must have before the intervention is acknowledged. */
struct preparation {
    /* The caller's: an order to cancel, or the job's document; NULL if none is due. */
    GBytes *message;

    /* Of a retry. */
    int64_t generation;
    struct job_digest digest;
    const char *template; /* its digest; borrowed from the reply */
    const char *trace;    /* likewise; or "" */
};

/* Fails if the job is missing, or cannot be retried. `noun` is "job" or "pipeline". */
bool preparation_read(const struct redis_reply *item, const char *noun, const char *id,
                      struct preparation *preparation, struct error *err);

void state_cancel(struct state *state, const char *project, GBytes *const *orders, size_t count,
                  redis_done *done, void *context);

/* The reply says why that cannot be done, or is "". */
void state_pause(struct state *state, const char *project, const char *queue, bool pauses,
                 redis_done *done, void *context);

void state_overview(struct state *state, const char *project, redis_done *done, void *context);

/* These read its reply as lists for the API, and return new references. */
json_t *overview_queues(const struct redis_reply *reply);
json_t *overview_workers(const struct redis_reply *reply);
