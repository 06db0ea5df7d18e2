/*
 * Finding a blob takes a listing, which costs the store more than reading a small one. So Redis
 * knows for a while where the small ones were put. A hint may be missing, or out of date.
 */
#pragma once

#include "state/objects.h"

#define HINTS_PER_READ 500

/* `copy` is no link. */
void state_hint_blob(struct state *state, const struct copy *copy, redis_done *done, void *context);

/* Takes the names of one or more blobs. */
void state_blob_hints(struct state *state, const char *project, const char *const *blobs,
                      size_t count, redis_done *done, void *context);

/* The key of an object that has held the blob, to be freed; or NULL. */
char *blob_hint_read(const struct redis_reply *item, const char *project, const char *blob);
