/*
 * One stream of a running job. Full segments go to the object store and the rest to Redis, where
 * followers read it. Past its limit a log keeps its start and its end, and says what was cut.
 */
#pragma once

#include "state/attempts.h"
#include "worker/services.h"

struct job_log;

struct job_log_events {
    /* The object store has fallen behind, or has caught up. May fire inside job_log_add(). */
    void (*backed_up)(void *context, bool is_backed_up);

    /* The object store has failed to take a segment, and is asked again. */
    void (*held_up)(void *context, const struct error *err);

    /* After job_log_close() returned false: all is stored. */
    void (*stored)(void *context);
};

struct job_log *job_log_new(const struct worker_services *services, struct attempt attempt,
                            struct log_name name, int64_t limit_bytes,
                            const struct job_log_events *events, void *context);

/* No event fires after it. Accepts NULL. */
void job_log_free(struct job_log *log);

void job_log_add(struct job_log *log, const void *data, size_t size);

/* Ends the log. True if nothing is left to store. An outage of the store is waited out. */
bool job_log_close(struct job_log *log);

/* Of a closed log. The tail is a new reference to its last RESULT_TAIL_BYTES. */
struct log_extent job_log_extent(const struct job_log *log);
GBytes *job_log_tail(const struct job_log *log);
