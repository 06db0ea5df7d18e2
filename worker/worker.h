/* The worker: admits jobs from Kafka, claims them from Redis, and runs each in a sandbox. */
#pragma once

#include "worker/host.h"

struct worker;

/*
 * Waits for the services, for as long as that takes, and makes the base template ready; it runs the
 * loop meanwhile. Borrows everything. With no Kafka it only claims.
 */
struct worker *worker_new(struct event_base *base, const struct settings *settings,
                          struct blob_store *store, struct host *host, struct error *err);

/* Takes no more jobs, and gives those that run some time; a second call takes that time away. */
void worker_stop(struct worker *worker);
bool worker_is_stopped(const struct worker *worker);

/* It stopped by itself, since it can make no more sandboxes. */
bool worker_has_failed(const struct worker *worker);

/* Once it is stopped. Accepts NULL. */
void worker_free(struct worker *worker);
