/* Reading an expression. Where crons differ, this means what Debian's does. */
#include "schemas/cron.h"

#include <string.h>

#include "lib/base/array.h"
#include "lib/base/units.h"
#include "schemas/field.h"

#define BLANKS " \t\r\n"
#define SUNDAY_LAST 7

static const char *const month_names[] = {"january",  "february", "march",  "april",     "may",
                                          "june",     "july",     "august", "september", "october",
                                          "november", "december", NULL};
static const char *const weekday_names[] = {"sunday",   "monday", "tuesday",  "wednesday",
                                            "thursday", "friday", "saturday", NULL};

static const struct unit {
    const char *name;
    unsigned first, last, cycle;
    const char *const *names; /* from `first` on */
} units[CRON_FIELDS] = {
    [CRON_MINUTE] = {"minute", 0, 59, 60, NULL},
    [CRON_HOUR] = {"hour", 0, 23, 24, NULL},
    [CRON_DAY] = {"day of the month", 1, 31, 31, NULL},
    [CRON_MONTH] = {"month", 1, 12, 12, month_names},
    [CRON_WEEKDAY] = {"weekday", 0, SUNDAY_LAST, 7, weekday_names},
};

static bool read_number(const char *word, unsigned min, unsigned max, unsigned *number)
{
    guint64 read = 0;
    bool is_read = g_ascii_string_to_unsigned(word, 10, min, max, &read, NULL);
    *number = (unsigned)read;
    return is_read;
}

static bool read_value(const struct unit *unit, const char *word, unsigned *value,
                       struct error *err)
{
    for (unsigned i = 0; unit->names && unit->names[i] && strlen(word) >= 3; i++) {
        if (g_ascii_strncasecmp(unit->names[i], word, strlen(word)) == 0) {
            *value = unit->first + i;
            return true;
        }
    }
    return read_number(word, unit->first, unit->last, value) ||
           error_set(err, ERROR_INVALID, "\"%.40s\" is not a number from %u to %u%s%s", word,
                     unit->first, unit->last, unit->names ? ", nor a name" : "",
                     strpbrk(word, "?LWH#~") ? "; crontab has no ?, L, W, H, # or ~" : "");
}

/* "*", "A-B" or "A", which with a step goes on to the end. */
static bool read_range(const struct unit *unit, const char *text, bool has_step, unsigned *from,
                       unsigned *to, struct error *err)
{
    g_auto(GStrv) ends = g_strsplit(text, "-", 2);
    *from = unit->first;
    *to = unit->last;
    if (g_str_equal(text, "*")) {
        return true;
    }
    if (!read_value(unit, ends[0] ?: "", from, err)) {
        return false;
    }
    if (!ends[1]) {
        *to = has_step ? unit->last : *from;
        return true;
    }
    if (!read_value(unit, ends[1], to, err)) {
        return false;
    }
    *to = unit == &units[CRON_WEEKDAY] && *to == 0 && *from > 0 ? SUNDAY_LAST : *to;
    return *from <= *to ||
           error_set(err, ERROR_INVALID, "\"%.40s\" runs backwards; write %u-%u,%u-%u", text, *from,
                     unit->last, unit->first, *to);
}

static bool read_item(const struct unit *unit, const char *text, uint64_t *values,
                      struct error *err)
{
    const char *slash = strchrnul(text, '/');
    g_autofree char *range = g_strndup(text, (size_t)(slash - text));
    unsigned from, to, step = 1;
    if (!read_range(unit, range, *slash, &from, &to, err)) {
        return false;
    }
    /* Whoever writes a step of 90 minutes does not mean every hour, which is what cron does. */
    if (*slash && !read_number(slash + 1, 1, unit->cycle, &step)) {
        return error_set(err, ERROR_INVALID,
                         "the step in \"%.40s\" is not from 1 to %u; for a longer one, use @every",
                         text, unit->cycle);
    }
    for (unsigned value = from; value <= to; value += step) {
        *values |= UINT64_C(1) << (unit == &units[CRON_WEEKDAY] ? value % 7 : value);
    }
    return true;
}

static bool has_a_date(const struct cron *cron)
{
    for (GDateMonth month = G_DATE_JANUARY; month <= G_DATE_DECEMBER; month++) {
        uint64_t days = (UINT64_C(2) << g_date_get_days_in_month(month, 2000)) - 1;
        if ((cron->values[CRON_MONTH] >> month & 1) && (cron->values[CRON_DAY] & days)) {
            return true;
        }
    }
    return cron->takes_either_day;
}

static bool read_fields(char **words, struct cron *cron, struct error *err)
{
    unsigned count = g_strv_length(words);
    if (count != CRON_FIELDS) {
        return error_set(err, ERROR_INVALID,
                         "needs 5 fields (minute, hour, day of the month, month, weekday), and "
                         "has %u%s",
                         count, count > CRON_FIELDS ? "; for seconds, write \"@every 30s\"" : "");
    }
    for (size_t i = 0; i < CRON_FIELDS; i++) {
        g_auto(GStrv) items = g_strsplit(words[i], ",", -1);
        for (char **item = items; *item; item++) {
            if (!read_item(&units[i], *item, &cron->values[i], err)) {
                return error_wrap(err, "%s", units[i].name);
            }
        }
    }
    /* cron looks at the first character only, so a star with a step is a star too. */
    cron->takes_either_day = *words[CRON_DAY] != '*' && *words[CRON_WEEKDAY] != '*';
    cron->has_fixed_time = *words[CRON_MINUTE] != '*' && *words[CRON_HOUR] != '*';
    return has_a_date(cron) ||
           error_set(err, ERROR_INVALID, "never fires: none of its months has such a day");
}

static bool read_period(char **words, struct cron *cron, struct error *err)
{
    g_autofree char *period = g_strjoinv("", words);
    if (!units_parse_duration(period, &cron->period_ms, err)) {
        return error_wrap(err, "@every");
    }
    return (cron->period_ms > 0 && cron->period_ms <= 366 * DAY_MS &&
            cron->period_ms % SECOND_MS == 0) ||
           error_set(err, ERROR_INVALID, "@every takes whole seconds, from 1s to 366d");
}

static char **split(const char *text)
{
    g_auto(GStrv) pieces = g_strsplit_set(text, BLANKS, -1);
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    for (char **piece = pieces; *piece; piece++) {
        if (**piece) {
            g_strv_builder_add(words, *piece);
        }
    }
    return g_strv_builder_end(words);
}

static bool read_keyword(char **words, struct cron *cron, struct error *err)
{
    static const char *const keywords[] = {"@hourly",   "@daily",   "@midnight",
                                           "@weekly",   "@monthly", "@yearly",
                                           "@annually", "@every",   NULL};
    static const char *const meanings[] = {"0 * * * *", "0 0 * * *", "0 0 * * *", "0 0 * * 0",
                                           "0 0 1 * *", "0 0 1 1 *", "0 0 1 1 *"};
    g_autofree char *word = g_ascii_strdown(words[0], -1);
    for (size_t i = 0; i < ARRAY_LENGTH(meanings); i++) {
        if (g_str_equal(word, keywords[i])) {
            g_auto(GStrv) fields = split(meanings[i]);
            return words[1] ? error_set(err, ERROR_INVALID, "nothing may follow %s", word)
                            : read_fields(fields, cron, err);
        }
    }
    g_autofree char *complaint = g_strdup_printf("\"%.40s\" is not a time", word);
    return g_str_equal(word, "@every") ? read_period(words + 1, cron, err)
                                       : field_suggest(complaint, word, keywords, err);
}

bool cron_parse(const char *text, struct cron *cron, struct error *err)
{
    static const struct text_rule rule = {.longest = CRON_MAX_BYTES};
    *cron = (struct cron){0};
    if (!text_rule_check(&rule, text, strlen(text), err)) {
        return false;
    }
    g_auto(GStrv) words = split(text);
    return (words[0] && *words[0] == '@' ? read_keyword : read_fields)(words, cron, err);
}
