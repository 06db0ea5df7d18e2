/*
 * This folder's calls, for a thread that may block. It has a loop and a connection of its own:
 *
 *     state_fleet(blocking_state(redis), blocking_done, redis);
 *     return blocking_await(redis, read_fleet, &fleet, err);
 */
#pragma once

#include <stdatomic.h>

#include "state/state.h"

struct blocking;

/* Borrows both. Once *is_stopping is set, waiting fails. */
struct blocking *blocking_new(const struct settings *settings, const atomic_bool *is_stopping,
                              struct error *err);

/* For CLEANUP(): frees *blocking, which may be NULL. */
void blocking_drop(struct blocking **blocking);

struct state *blocking_state(const struct blocking *blocking);
redis_done blocking_done;

/* Copies what it needs of the reply to `into`. */
typedef void blocking_read(void *into, const struct redis_reply *reply);

/* Waits for the one call that is under way. `read` may be NULL. */
bool blocking_await(struct blocking *blocking, blocking_read *read, void *into, struct error *err);

/* Fails if it is cut short. */
bool blocking_pause(struct blocking *blocking, int64_t duration_ms, struct error *err);
