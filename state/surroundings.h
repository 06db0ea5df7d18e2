/*
 * Where the fleet itself is: this host's addresses, and those of Kafka's brokers, Redis and the
 * object store. They are looked up at start and then now and again, off the loop.
 */
#pragma once

#include <event2/event.h>

#include "config/settings.h"
#include "lib/net/guard.h"

struct surroundings;

/* Blocks for the first look. A service that cannot be found yet is no failure. Borrows both. */
struct surroundings *surroundings_new(struct event_base *base, const struct settings *settings,
                                      struct error *err);

/* Accepts NULL. */
void surroundings_free(struct surroundings *self);

/*
 * The guard of a project with that allow_private, which may be NULL, as things stand. It is one
 * block, for g_free(), and any thread may use it.
 */
struct guard *surroundings_guard(const struct surroundings *self, const json_t *allow_private);

/* Calls `changed` whenever a new guard would differ from an older one. There is one watcher. */
void surroundings_watch(struct surroundings *self, void (*changed)(void *context), void *context);
