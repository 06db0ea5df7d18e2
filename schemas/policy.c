#include "schemas/policy.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "lib/base/units.h"

#define EXIT_CODES 256
#define MAX_RATE_STARTS 100000

static bool has_exit_code(const struct retry *retry, int64_t code)
{
    return code > 0 && code < EXIT_CODES && (retry->exit_codes[code / 64] >> (code % 64) & 1);
}

static bool has_conditions(const struct retry *retry)
{
    const uint64_t *codes = retry->exit_codes;
    return retry->reasons || codes[0] || codes[1] || codes[2] || codes[3];
}

static bool read_condition(json_t *value, struct retry *retry, struct error *err)
{
    const char *word = json_string_value(value);
    gint64 code = json_integer_value(value);
    if (json_is_integer(value) ||
        (word && g_ascii_string_to_signed(word, 10, INT64_MIN, INT64_MAX, &code, NULL))) {
        if (code < 1 || code >= EXIT_CODES) {
            return error_set(err, ERROR_INVALID, "an exit code must be from 1 to 255");
        }
        retry->exit_codes[code / 64] |= UINT64_C(1) << (code % 64);
        return true;
    }
    if (!word) {
        return field_mismatch(value, "a reason or an exit code", err);
    }
    const char *names[REASON_EXPIRED + 1] = {NULL};
    for (unsigned reason = 0; reason < REASON_EXPIRED; reason++) {
        names[reason] = reason_names[reason];
        if (g_str_equal(word, names[reason])) {
            retry->reasons |= 1U << reason;
            return field_check_no_nul(value, err);
        }
    }
    g_autofree char *complaint = g_strdup_printf("\"%.80s\" is no reason to try again", word);
    return field_suggest(complaint, word, names, err);
}

/* The slot is the whole struct retry. One condition may stand without its list. */
static bool when_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                      struct error *err)
{
    (void)field, (void)typing;
    if (!json_is_array(value)) {
        return read_condition(value, slot, err);
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!read_condition(json_array_get(value, i), slot, err)) {
            return error_in_field(err, "[%zu]", i);
        }
    }
    return has_conditions(slot) ||
           error_set(err, ERROR_INVALID, "is empty; leave it out to retry every failure");
}

static json_t *when_write(const struct field *field, const void *slot)
{
    (void)field;
    const struct retry *retry = slot;
    json_t *list = has_conditions(retry) ? json_array() : NULL;
    for (unsigned reason = 0; reason < REASON_EXPIRED; reason++) {
        if (retry->reasons >> reason & 1) {
            json_array_append_new(list, json_string(reason_names[reason]));
        }
    }
    for (int code = 1; code < EXIT_CODES; code++) {
        if (has_exit_code(retry, code)) {
            json_array_append_new(list, json_integer(code));
        }
    }
    return list;
}

static json_t *when_describe(const struct field *field)
{
    (void)field;
    json_t *names = json_array();
    for (unsigned reason = 0; reason < REASON_EXPIRED; reason++) {
        json_array_append_new(names, json_string(reason_names[reason]));
    }
    json_t *one = json_pack("{s[{so}{ss si si}]}", "anyOf", "enum", names, "type", "integer",
                            "minimum", 1, "maximum", EXIT_CODES - 1);
    return json_pack("{s[{ss si sO}o]}", "anyOf", "type", "array", "minItems", 1, "items", one,
                     one);
}

static const struct field_type field_when = {when_read, when_write, when_describe, NULL};

static const struct field retry_fields[] = {
    {FIELD(count, retry, attempts), .fallback = 3, .min = 1, .max = 100,
     .help = "How often it is tried in all."},
    {FIELD_AS("backoff", duration, retry, backoff_ms), .fallback = 2 * SECOND_MS,
     .max = 30 * DAY_MS, .help = "The first pause, at most. Each is twice the last."},
    {FIELD_AS("max_backoff", duration, retry, max_backoff_ms), .min = 1, .max = 30 * DAY_MS,
     .sparse = true,
     .help = "Where the doubling stops. By default 5m, or the first pause if that is longer."},
    {.name = "when",
     .type = &field_when,
     .help = "Reasons and exit codes. By default, every failure."},
    {0},
};
const struct table retry_table = {retry_fields, sizeof(struct retry), NULL};

int64_t retry_pause_ms(const struct retry *retry, int64_t earlier_failures, enum reason reason,
                       int64_t exit_code, double chance)
{
    if (reason == REASON_NONE || reason >= REASON_EXPIRED ||
        earlier_failures + 1 >= retry->attempts) {
        return -1;
    }
    if (has_conditions(retry) && !(retry->reasons >> reason & 1) &&
        !has_exit_code(retry, exit_code)) {
        return -1;
    }
    double most = fmin(ldexp((double)retry->backoff_ms, (int)earlier_failures),
                       (double)(retry->max_backoff_ms ?: MAX(retry->backoff_ms, 5 * MINUTE_MS)));
    return (int64_t)ceil(most * (1 + chance) / 2);
}

/* "10/s", or "5/30s". */
static bool rate_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                      struct error *err)
{
    (void)field, (void)typing;
    static const char wanted[] =
        "a rate such as \"10/s\" or \"5/30s\", of up to 100000 in up to a day";
    if (!json_is_string(value)) {
        return field_mismatch(value, wanted, err);
    }
    struct rate *rate = slot;
    g_auto(GStrv) parts = g_strsplit(json_string_value(value), "/", 2);
    const char *unit = parts[0] && parts[1] ? g_strstrip(parts[1]) : "";
    g_autofree char *period = g_strconcat(g_ascii_isalpha(*unit) ? "1" : "", unit, NULL);
    if (!*unit ||
        !g_ascii_string_to_signed(g_strstrip(parts[0]), 10, 1, MAX_RATE_STARTS, &rate->starts,
                                  NULL) ||
        !units_parse_duration(period, &rate->period_ms, err) || rate->period_ms < 1 ||
        rate->period_ms > DAY_MS) {
        return error_set(err, ERROR_INVALID, "\"%.40s\" is not %s", json_string_value(value),
                         wanted);
    }
    return field_check_no_nul(value, err);
}

static json_t *rate_write(const struct field *field, const void *slot)
{
    (void)field;
    const struct rate *rate = slot;
    return rate->starts > 0 ? json_sprintf("%" PRId64 "/%s", rate->starts,
                                           units_format_duration(rate->period_ms).text)
                            : NULL;
}

static json_t *rate_describe(const struct field *field)
{
    (void)field;
    return json_pack("{ss ss}", "type", "string", "pattern", "^ *[0-9]+ */.");
}

static const struct field_type field_rate = {rate_read, rate_write, rate_describe, NULL};

static bool is_not_empty(const char *text)
{
    return *text != '\0';
}

static const struct text_rule key_rule = {256, .accepts = is_not_empty, .shape = "a key"};

static bool check_concurrency(const void *object, struct error *err)
{
    const struct concurrency *concurrency = object;
    return concurrency->limit > 0 || concurrency->rate.starts > 0 ||
           error_set(err, ERROR_INVALID, "needs a limit, a rate or both");
}

static const struct field concurrency_fields[] = {
    {FIELD(text, concurrency, key), .rule = &key_rule, .required = true, .help = "Any text."},
    {FIELD(count, concurrency, limit), .min = 1, .max = 1000000, .sparse = true,
     .help = "How many may run at once."},
    {FIELD(rate, concurrency, rate), .help = "How many may start in any one period, as \"10/s\"."},
    {0},
};
const struct table concurrency_table = {concurrency_fields, sizeof(struct concurrency),
                                        check_concurrency};
