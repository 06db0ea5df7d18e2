/* Cron expressions, and the times that they stand for. No I/O, but for opening a zone. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "lib/base/clock.h"
#include "lib/base/error.h"

#define CRON_MAX_BYTES 1000
#define CRON_ZONE_MAX_BYTES 64

enum cron_field {
    CRON_MINUTE,
    CRON_HOUR,
    CRON_DAY,
    CRON_MONTH,
    CRON_WEEKDAY,
    CRON_FIELDS,
};

struct cron {
    int64_t period_ms;            /* of @every, which has no fields; otherwise 0 */
    uint64_t values[CRON_FIELDS]; /* a bit for each; Sunday is 0 */
    bool takes_either_day;        /* the day of the month or the weekday, rather than both */
    bool has_fixed_time;          /* and so fires once, however the clocks are changed */
};

bool cron_parse(const char *text, struct cron *cron, struct error *err);

/* Takes IANA's names only. GLib reads a zone anew unless a reference to it is held somewhere. */
GTimeZone *cron_zone_open(const char *name, struct error *err);

/* A table that holds the zones which it is asked for, and lends them. */
GHashTable *cron_zones_new(void);
GTimeZone *cron_zones_find(GHashTable *zones, const char *name, struct error *err);

/* The first tick after `after_ms`, which is not negative; or 0 if there is none in fifty years. */
int64_t cron_next(const struct cron *cron, GTimeZone *zone, int64_t after_ms);

#define CRON_MOST_COUNTED 1000

struct cron_leap {
    int64_t first_ms, last_ms; /* of the ticks that are passed over; 0 if none is */
    int64_t count;             /* of those; 0 if there are more than CRON_MOST_COUNTED */
    int64_t next_ms;           /* the tick to go on with, or 0 */
};

/* Passes over the ticks after `after_ms` and up to `until_ms`, but for the last `kept` of them. */
struct cron_leap cron_leap(const struct cron *cron, GTimeZone *zone, int64_t after_ms,
                           int64_t until_ms, size_t kept);

/* As "2027-03-14T07:00:00Z", with milliseconds only if there are any. */
struct timestamp cron_format(int64_t tick_ms);

/* Reads such a time, or one with another offset. */
bool cron_read_time(const char *text, int64_t *time_ms, struct error *err);
