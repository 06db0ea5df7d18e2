/* Whether the fleet's services answer, and are set up as mayfly needs. Each runs the loop until it
 * knows. */
#pragma once

#include "state/state.h"

bool check_redis(struct event_base *base, const struct settings *settings, struct error *err);

/* Also makes the default queue's topic and the events topic, for backends that produce directly. */
bool check_kafka(struct event_base *base, const struct settings *settings, struct error *err);
