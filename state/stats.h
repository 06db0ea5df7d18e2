/* A project's history, which lua/stats.lua keeps. */
#pragma once

#include "schemas/stats.h"
#include "state/state.h"

/* `range` is one of stats_range_names. */
void state_stats(struct state *state, const char *project, const char *range, redis_done *done,
                 void *context);

/* Reads its reply for the API, and returns a new reference. */
json_t *state_stats_read(const struct redis_reply *reply);
