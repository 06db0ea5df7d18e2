/* The logs of a pipeline's jobs, one after another. */
#pragma once

#include "cli/relay.h"

/*
 * As relay_logs(), for each job of the step, or of every step if that is NULL. Unless the step is
 * one job, a heading on standard error comes before each.
 */
bool pipeline_relay_logs(struct api *api, struct subject *pipeline, const char *step,
                         struct relay relay, struct error *err);
