/* Sizes and durations as people write them. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define TIB (1024 * GIB)

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

/*
 * "512MiB", "1.5 GiB", or a bare count of bytes. As in Docker, case does not matter and every unit
 * is binary: "512m", "512MB" and "512Mi" all mean 512MiB.
 */
bool units_parse_size(const char *text, int64_t *bytes, struct error *err);

/* "250ms", "30s", "1h30m", "7d", or a bare count of seconds. */
bool units_parse_duration(const char *text, int64_t *ms, struct error *err);

struct quantity {
    char text[32];
};

/* Exact, in the largest unit that divides it: the parsers read these back to the same value. */
struct quantity units_format_size(int64_t bytes);
struct quantity units_format_duration(int64_t ms);

/* Rounded for reading: "1.4GiB". */
struct quantity units_round_size(int64_t bytes);
