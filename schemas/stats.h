/* A project's history: what its jobs did in each stretch of time. */
#pragma once

#include "schemas/field.h"

/* Ends with NULL. */
extern const char *const stats_range_names[];

/* Each is FIELD_NONE if nothing was timed. */
struct percentiles {
    int64_t p50, p95, p99;
};

struct stats_bucket {
    int64_t start_ms;
    int64_t succeeded, failed, cancelled, retried;
    json_t *reasons;
    int64_t waiting, running;
    struct percentiles wait_ms, run_ms;
};

extern const struct table stats_bucket_table;
