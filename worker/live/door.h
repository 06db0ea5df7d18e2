/* Where dispatchers reach this worker's live sandboxes. */
#pragma once

#include "config/settings.h"
#include "lib/link/stream.h"

struct door;

/* Takes the stream. Its first note is `request`, borrowed. */
typedef void door_caller(void *context, json_t *request, struct stream *stream);

struct door *door_new(struct event_base *base, const struct settings *settings, door_caller *caller,
                      void *context, struct error *err);

/* Breaks every link. Accepts NULL. */
void door_free(struct door *door);

/* What a dispatcher needs to come in. The secret is new at each start. */
const char *door_address(const struct door *door);
const char *door_secret(const struct door *door);
