/*
 * A job's list of outputs may be a megabyte. The last few long ones are kept for a while, so that
 * fetching its files one by one does not read the list for each.
 */
#pragma once

#include "dispatcher/api/call.h"
#include "schemas/result.h"

struct outcomes *outcomes_new(struct event_base *base);
void outcomes_free(struct outcomes *outcomes);

/* Exactly one of the two is set, and only until it returns. */
typedef void outcome_found(struct call *call, const struct result *result, const struct error *err);

/* Reads the job call->id, whose result may then lack the ends of its logs. */
void outcomes_find(struct call *call, outcome_found *found);
