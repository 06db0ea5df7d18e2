/* Deletes from Kafka and the object store what has outlived its retention: docs/retention.md. */
#pragma once

#include <event2/event.h>

#include "config/settings.h"
#include "lib/blob/blob.h"

struct sweeper;

/* Sweeps on a thread of its own, whenever it has the fleet's turn. Borrows both. */
struct sweeper *sweeper_new(struct event_base *base, const struct settings *settings,
                            struct blob_store *store, struct error *err);

/* Cuts a sweep short, and starts no other. Does not block. */
void sweeper_stop(struct sweeper *sweeper);

/* Stops it. Interrupts the store, so call it after that has had its last use. Accepts NULL. */
void sweeper_free(struct sweeper *sweeper);
