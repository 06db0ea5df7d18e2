/* The fleet's metrics, read from Redis in calls that each hold it for a moment only. */
#pragma once

#include "lib/metrics/metrics.h"
#include "state/state.h"

/* Takes the page. It has no figure but mayfly_fleet_read if Redis failed, or took too long. */
typedef void fleet_metrics_done(void *context, struct metrics_page *page);

/* `most_schedules` of each project get series. */
void fleet_metrics_read(struct event_base *base, struct state *state, int64_t most_schedules,
                        fleet_metrics_done *done, void *context);
