/* The dispatcher: the HTTP API, and the relay of events to Kafka. */
#pragma once

#include <event2/event.h>

#include "config/settings.h"
#include "lib/blob/blob.h"

struct dispatcher;

/* Listens. Borrows the settings and the store. With no Kafka, jobs go straight into Redis. */
struct dispatcher *dispatcher_new(struct event_base *base, const struct settings *settings,
                                  struct blob_store *store, struct error *err);

uint16_t dispatcher_port(const struct dispatcher *dispatcher);

/* Goes on serving, but says that it is not ready. */
void dispatcher_drain(struct dispatcher *dispatcher);

/* Turns new requests away, and gives those under way a few seconds. Run the loop until stopped. */
void dispatcher_stop(struct dispatcher *dispatcher);
bool dispatcher_is_stopped(const struct dispatcher *dispatcher);

/* Once it is stopped, or if the loop never ran. Accepts NULL. */
void dispatcher_free(struct dispatcher *dispatcher);
