/* When an expression fires. A "local" time is seconds since 1970 as a zone's clocks show them. */
#include <string.h>
#include <time.h>

#include "lib/base/units.h"
#include "schemas/cron.h"
#include "schemas/field.h"

#define MINUTE_S INT64_C(60)
#define HOUR_S (60 * MINUTE_S)
#define DAY_S (24 * HOUR_S)

/* The 29th of February takes up to 40 years to fall on a given weekday. */
#define FURTHEST_S (DAY_S * 366 * 50)

GTimeZone *cron_zone_open(const char *name, struct error *err)
{
    /* GLib also takes any file's path, and "UTC+2", which it puts west of Greenwich. */
    const char *area_end = name + strspn(name, G_CSET_A_2_Z G_CSET_a_2_z "-");
    bool is_name = g_ascii_isupper(*name) && strlen(name) <= CRON_ZONE_MAX_BYTES &&
                   (*area_end == '/' || *area_end == '\0') && !strstr(name, "//") &&
                   !area_end[strspn(area_end, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "/_+-")];
    GTimeZone *zone = is_name ? g_time_zone_new_identifier(name) : NULL;
    if (!zone) {
        error_record(err, ERROR_INVALID,
                     "\"%.80s\" is not in tzdata; write a zone's name, such as \"Europe/Berlin\"",
                     name);
    }
    return zone;
}

GHashTable *cron_zones_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                 (GDestroyNotify)g_time_zone_unref);
}

GTimeZone *cron_zones_find(GHashTable *zones, const char *name, struct error *err)
{
    GTimeZone *zone = g_hash_table_lookup(zones, name);
    if (!zone && (zone = cron_zone_open(name, err))) {
        g_hash_table_insert(zones, g_strdup(name), zone);
    }
    return zone;
}

static bool has(const struct cron *cron, enum cron_field field, int64_t value)
{
    return cron->values[field] >> value & 1;
}

static bool has_date(const struct cron *cron, int64_t local)
{
    struct tm date;
    gmtime_r(&(time_t){local}, &date);
    bool has_day = has(cron, CRON_DAY, date.tm_mday);
    bool has_weekday = has(cron, CRON_WEEKDAY, date.tm_wday);
    return has(cron, CRON_MONTH, date.tm_mon + 1) &&
           (cron->takes_either_day ? has_day || has_weekday : has_day && has_weekday);
}

static int64_t round_past(int64_t time, int64_t unit)
{
    return time - (time % unit + unit) % unit + unit;
}

/* The first local time after `after` that has the expression's fields. */
static int64_t next_local(const struct cron *cron, int64_t after)
{
    int64_t local = round_past(after, MINUTE_S);
    for (;;) {
        int64_t midnight = round_past(local, DAY_S);
        local = has_date(cron, local) ? local : midnight;
        while (local < midnight) {
            int64_t of_day = local - midnight + DAY_S;
            if (!has(cron, CRON_HOUR, of_day / HOUR_S)) {
                local = round_past(local, HOUR_S);
            } else if (!has(cron, CRON_MINUTE, of_day % HOUR_S / MINUTE_S)) {
                local += MINUTE_S;
            } else {
                return local;
            }
        }
    }
}

/* An interval is a stretch of time with one offset from UTC. They are numbered in order. */
static int interval_at(GTimeZone *zone, int64_t time)
{
    return g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, time);
}

/* The first second past the interval, given one second in it and one past it. */
static int64_t find_change(GTimeZone *zone, int interval, int64_t inside, int64_t past)
{
    while (past - inside > 1) {
        int64_t middle = inside + (past - inside) / 2;
        *(interval_at(zone, middle) <= interval ? &inside : &past) = middle;
    }
    return past;
}

/* Whether the clocks showed this time before, and were then put back. */
static bool is_repeat(GTimeZone *zone, int interval, int64_t local)
{
    return interval > 0 &&
           interval_at(zone, local - g_time_zone_get_offset(zone, interval - 1)) < interval;
}

int64_t cron_next(const struct cron *cron, GTimeZone *zone, int64_t after_ms)
{
    if (cron->period_ms > 0) {
        return round_past(after_ms, cron->period_ms);
    }
    int64_t after = after_ms / SECOND_MS;
    int interval = interval_at(zone, after);
    /* No local time between these two has the fields, so years are not searched once a season. */
    int64_t searched_from = 0, local = 0;
    while (after < after_ms / SECOND_MS + FURTHEST_S) {
        int64_t offset = g_time_zone_get_offset(zone, interval);
        if (after + offset < searched_from || after + offset >= local) {
            searched_from = after + offset;
            local = next_local(cron, searched_from);
        }
        if (interval_at(zone, local - offset) == interval) {
            after = local - offset;
            if (!cron->has_fixed_time || !is_repeat(zone, interval, local)) {
                return after * SECOND_MS;
            }
            continue;
        }
        int64_t change = find_change(zone, interval, after, local - offset);
        interval = interval_at(zone, change);
        if (cron->has_fixed_time && local < change + g_time_zone_get_offset(zone, interval)) {
            return change * SECOND_MS; /* The clocks jumped over it. */
        }
        after = change - 1;
    }
    return 0;
}

/* The tick that has `kept` more after it up to `until_ms`, or 0 if that is not after `after_ms`. */
static int64_t count_back(const struct cron *cron, GTimeZone *zone, int64_t after_ms,
                          int64_t until_ms, size_t kept)
{
    g_autofree int64_t *ring = g_new(int64_t, kept + 1);
    /* Ticks can only be found forwards, so it starts ever further back. */
    for (int64_t span_ms = SECOND_MS;; span_ms *= 4) {
        int64_t from_ms = MAX(after_ms, until_ms - span_ms);
        size_t count = 0;
        for (int64_t tick_ms = cron_next(cron, zone, from_ms); tick_ms && tick_ms <= until_ms;
             tick_ms = cron_next(cron, zone, tick_ms)) {
            ring[count++ % (kept + 1)] = tick_ms;
        }
        if (count > kept || from_ms == after_ms) {
            return count > kept ? ring[count % (kept + 1)] : 0;
        }
    }
}

struct cron_leap cron_leap(const struct cron *cron, GTimeZone *zone, int64_t after_ms,
                           int64_t until_ms, size_t kept)
{
    int64_t first_ms = cron_next(cron, zone, after_ms);
    int64_t last_ms =
        first_ms && first_ms <= until_ms ? count_back(cron, zone, first_ms - 1, until_ms, kept) : 0;
    if (last_ms == 0) {
        return (struct cron_leap){.next_ms = first_ms};
    }
    int64_t count = 1;
    for (int64_t tick_ms = first_ms; tick_ms < last_ms && count <= CRON_MOST_COUNTED; count++) {
        tick_ms = cron_next(cron, zone, tick_ms);
    }
    return (struct cron_leap){first_ms, last_ms, count > CRON_MOST_COUNTED ? 0 : count,
                              cron_next(cron, zone, last_ms)};
}

struct timestamp cron_format(int64_t tick_ms)
{
    struct timestamp time = clock_format(tick_ms);
    char *zeros = strstr(time.text, ".000Z");
    if (zeros) {
        g_strlcpy(zeros, "Z", sizeof "Z");
    }
    return time;
}

bool cron_read_time(const char *text, int64_t *time_ms, struct error *err)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    json_auto_t *value = json_string(valid);
    return field_time.read(NULL, value, TYPING_STRICT, time_ms, err);
}
