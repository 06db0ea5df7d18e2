/*
 * The fleet's state in Redis. Each call in this folder runs one script and gives its reply to a
 * redis_done; where the reply carries something, a function beside the call reads it.
 */
#pragma once

#include "config/settings.h"
#include "lib/redis/redis.h"
#include "schemas/names.h"

/* Of a job, of a worker, or of the room that a worker has left. */
struct size {
    int64_t cpu_millis, memory_bytes, disk_bytes;
    int64_t
        runtimes; /* a set of RUNTIME_BIT(): the one that a job needs, or all that a worker has */
};

struct state;

/* Connects when there is something to send. Borrows the settings. */
struct state *state_new(struct event_base *base, const struct settings *settings,
                        struct error *err);

/* Fails the calls that are under way, and those that their callbacks make. Accepts NULL. */
void state_free(struct state *state);

enum audience {
    AUDIENCE_DISPATCHERS,
    AUDIENCE_WORKERS,
};

/*
 * Calls `heard` with each subject that lua/notices.lua lists for the audience, and with NULL when
 * some may have been missed. Once for each audience.
 */
void state_listen(struct state *state, enum audience audience, redis_heard *heard, void *context);

#define NO_FLEET "none"

/* Calls fail unless Redis belongs to a fleet. From here on it has to be this one, or NO_FLEET. */
void state_insist_on_fleet(struct state *state, const char *fleet);

void state_probe(struct state *state, redis_done *done, void *context);

/* Fails, naming the remedy, if Redis is set to throw jobs away. */
bool state_probe_keeps_jobs(const struct redis_reply *reply, const struct redis_settings *settings,
                            struct error *err);
bool state_probe_has_workers(const struct redis_reply *reply);
