/* What sweeping and recovery need from Redis.  */
#pragma once

#include "state/attempts.h"

/* The reply is 1 if the caller should sweep now, and nobody else is told so for `interval_ms`. */
void state_sweep_turn(struct state *state, int64_t interval_ms, redis_done *done, void *context);

void state_marks(struct state *state, redis_done *done, void *context);

/* Times are on Redis's clock. Borrows from the reply. */
struct marks {
    int64_t now_ms;
    int64_t oldest_event_ms;  /* of those that Kafka does not have yet; now_ms if there are none */
    int64_t oldest_direct_ms; /* when the oldest unfinished job that came without Kafka was sent */
    const struct redis_reply *partitions; /* of jobs and of cancels; one not listed is unread */
};

struct partition_mark {
    const char *topic;
    int32_t partition;
    int64_t offset; /* every message before this one has been read, and its job has ended */
};

struct marks state_marks_read(const struct redis_reply *reply);
struct partition_mark partition_mark_read(const struct redis_reply *item);

/* The reply has a 1 for each attempt that is running or on record, and a 0 for each other. */
void state_attempts_in_use(struct state *state, const struct attempt *attempts, size_t count,
                           redis_done *done, void *context);

/* Deleted ones too. The second sets the GStrv at `names`. */
void state_projects(struct state *state, redis_done *done, void *context);
void state_projects_read(void *names, const struct redis_reply *reply);

/* The reply is the id of the fleet that this Redis belongs to, or "" if it belongs to none. */
void state_fleet(struct state *state, redis_done *done, void *context);

/*
 * Puts finished jobs back. Each of `records` is the decoded HEADER_RECORD of an event, in any order
 * and with any repeats. For a state that insists on NO_FLEET. A hundred a call at most.
 */
void state_restore(struct state *state, const char *project, GBytes *const *records, size_t count,
                   redis_done *done, void *context);

/*
 * Gives Redis to the fleet, unless it has one, and replies with the id that it then has. Workers
 * then read Kafka from its oldest messages. `paused` has projects and queues by turns, and ends
 * with NULL.
 */
void state_found(struct state *state, const char *fleet, const char *const *paused,
                 redis_done *done, void *context);

/* The same for a fleet that has never had a Redis, and so has no workers to wait for. */
void state_found_first(struct state *state, const char *fleet, redis_done *done, void *context);
