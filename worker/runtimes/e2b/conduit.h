/* Carries a channel to and from the init of a hosted sandbox, with a thread for each way. */
#pragma once

#include "lib/wire/message.h"
#include "worker/runtimes/e2b/service.h"

struct conduit;

/*
 * Starts init with `script`, and blocks until it is ready. Borrows the rental, and `channel_fd`,
 * from which nothing is read yet.
 */
struct conduit *conduit_open(struct rental *rental, const char *script, int channel_fd,
                             struct error *err);

/* From now on init hears what the worker says. Further calls do nothing. */
void conduit_let_in(struct conduit *conduit);

/* Becomes readable once either way has broken. conduit_failure() then says how. */
int conduit_broken_fd(const struct conduit *conduit);
struct error conduit_failure(struct conduit *conduit);

/* No older than any frame that the worker has been given. */
struct usage_message conduit_usage(struct conduit *conduit);

/* Waits for its threads. Accepts NULL. */
void conduit_free(struct conduit *conduit);
