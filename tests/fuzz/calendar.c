/* Cron expressions and crontabs. */
#include <string.h>

#include "schemas/crontab.h"
#include "schemas/schedule.h"
#include "tests/fuzz/fuzz.h"

static bool has(const struct cron *cron, enum cron_field field, int value)
{
    return cron->values[field] >> value & 1;
}

static bool matches_in_utc(const struct cron *cron, int64_t time_ms)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(time_ms / SECOND_MS);
    bool is_day = has(cron, CRON_DAY, g_date_time_get_day_of_month(time));
    bool is_weekday = has(cron, CRON_WEEKDAY, g_date_time_get_day_of_week(time) % 7);
    return time_ms % MINUTE_MS == 0 && has(cron, CRON_MINUTE, g_date_time_get_minute(time)) &&
           has(cron, CRON_HOUR, g_date_time_get_hour(time)) &&
           has(cron, CRON_MONTH, g_date_time_get_month(time)) &&
           (cron->takes_either_day ? is_day || is_weekday : is_day && is_weekday);
}

/* The next tick is later, none is skipped on the way to it, and it reads back as it is printed. */
static int64_t check_next(const struct cron *cron, GTimeZone *zone, int64_t after_ms)
{
    int64_t next_ms = cron_next(cron, zone, after_ms);
    if (next_ms != 0) {
        REQUIRE(next_ms > after_ms && cron_next(cron, zone, next_ms - 1) == next_ms);
        REQUIRE(cron_next(cron, zone, after_ms + (next_ms - after_ms) / 2) == next_ms);
        int64_t read_ms;
        REQUIRE(cron_read_time(cron_format(next_ms).text, &read_ms, &(struct error){0}) &&
                read_ms == next_ms);
    }
    return next_ms;
}

/* An expression, and a time to start from. */
void fuzz_cron(struct cursor in)
{
    static const char *const names[] = {"UTC", "America/New_York", "Australia/Lord_Howe"};
    static GHashTable *zones;
    zones = zones ?: cron_zones_new();
    g_autofree char *expression = fuzz_take_text(&in, '\n');
    g_autofree char *start = fuzz_take_text(&in, '\n');
    struct cron cron;
    int64_t after_ms;
    struct error err;
    if (!cron_parse(expression, &cron, &err) || !cron_read_time(start, &after_ms, &err)) {
        fuzz_check_error(&err);
        return;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        int64_t next_ms = check_next(&cron, cron_zones_find(zones, names[i], &err), after_ms);
        REQUIRE(i > 0 || next_ms == 0 || cron.period_ms > 0 || matches_in_utc(&cron, next_ms));
    }
}

/* Each row is a note or a schedule, on a line that the file has, and no two share a name. */
void fuzz_crontab(struct cursor in)
{
    struct crontab_options options = {.prefix = "host", .has_users = in.left % 2};
    g_autofree char *text = fuzz_take_text(&in, '\0');
    if (!g_utf8_validate(text, -1, NULL)) {
        return;
    }
    struct error err;
    json_auto_t *rows = crontab_parse(text, &options, &err);
    if (!rows) {
        fuzz_check_error(&err);
        REQUIRE(g_str_has_prefix(err.message, "line "));
    }
    json_auto_t *seen = json_object();
    size_t index;
    json_t *row;
    json_array_foreach (rows, index, row) {
        json_int_t line = json_integer_value(json_object_get(row, "line"));
        json_t *document = json_object_get(row, "schedule");
        REQUIRE(line >= 1 && (size_t)line <= strlen(text));
        REQUIRE(!document == json_is_string(json_object_get(row, "note")));
        CLEANUP(schedule_clear) struct schedule schedule = {0};
        if (document && schedule_read(&schedule, document, TYPING_STRICT, &err)) {
            REQUIRE(!json_object_get(seen, schedule.name));
            json_object_set_new(seen, schedule.name, json_true());
        }
    }
}
