/* Whether the fleet's services answer, and are set up as mayfly needs. Each runs the loop until it
 * knows. */
#pragma once

#include "lib/base/id.h"
#include "lib/blob/blob.h"
#include "state/state.h"

bool check_redis(struct event_base *base, const struct settings *settings, struct error *err);

/* Also makes the topics of the default queue, of events and of cancels, for backends that produce
 * directly. */
bool check_kafka(struct event_base *base, const struct settings *settings, struct error *err);

/* Gives the id that Redis and the store must share, and makes it if the store has none. */
bool check_fleet(struct event_base *base, struct state *state, struct blob_store *store,
                 struct id *fleet, struct error *err);
