/* Batches that are still being submitted, and the bookmarks by which a client finds one again. */
#pragma once

#include "schemas/batch.h"
#include "state/state.h"

/* Opening makes the batch if there is none. Any other change then does nothing. */
void state_batch_set(struct state *state, const char *project, const char *id,
                     const struct batch_change *change, redis_done *done, void *context);

void state_bookmarks(struct state *state, const char *project, const char *source, redis_done *done,
                     void *context);

/* Reads its reply as a list for the API, and returns a new reference. */
json_t *state_bookmarks_read(const struct redis_reply *reply);
