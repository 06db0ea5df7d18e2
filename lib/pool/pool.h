/* A bounded set of threads for blocking work, which reports back to an event loop. */
#pragma once

#include <event2/event.h>

#include "lib/base/error.h"

struct pool;

typedef void pool_fn(void *context);

/* Starts no thread: they come as work does, up to `max_threads`. */
struct pool *pool_new(struct event_base *base, int max_threads, struct error *err);

/*
 * Runs `work` on a thread, in order of arrival, and then `done`, which may be NULL, on the loop.
 * `done` sees all that `work` wrote. Call it on the loop's thread only. Work that finds every
 * thread busy waits in a queue, which callers bound: see pool_pending().
 */
void pool_run(struct pool *pool, pool_fn *work, pool_fn *done, void *context);

/* How many tasks are queued, running, or waiting for their `done`. */
size_t pool_pending(const struct pool *pool);

/* Waits for all work and runs each `done`, and so for any work that those add. Accepts NULL. */
void pool_free(struct pool *pool);
