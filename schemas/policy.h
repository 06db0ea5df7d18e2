/* A job's rules for trying again, and for sharing with others. */
#pragma once

#include "schemas/reason.h"

struct retry {
    bool is_given;
    int64_t attempts, backoff_ms, max_backoff_ms;
    uint32_t reasons;       /* a bit for each; with no bit here or below, every failure counts */
    uint64_t exit_codes[4]; /* a bit for each */
};

struct rate {
    int64_t starts, period_ms; /* 0 if there is none */
};

struct concurrency {
    bool is_given;
    const char *key;
    int64_t limit; /* 0 if there is none */
    struct rate rate;
};

extern const struct table retry_table, concurrency_table;

/*
 * How long to wait before the next attempt, or -1 if there is none. `earlier_failures` does not
 * count this one. `chance` is from 0 to 1, and spreads out jobs that failed together.
 */
int64_t retry_pause_ms(const struct retry *retry, int64_t earlier_failures, enum reason reason,
                       int64_t exit_code, double chance);
