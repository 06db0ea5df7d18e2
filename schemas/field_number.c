/* The field types that hold a number: counts, sizes, durations, cores and times. */
#include "schemas/field.h"

#include <inttypes.h>
#include <math.h>

#include "lib/base/clock.h"
#include "lib/base/units.h"

/* What tells one kind of number from another. */
struct scale {
    const char *wanted;
    double factor;     /* from a bare number to what the struct holds */
    bool text_is_fine; /* even in JSON, since the text carries a unit */
    bool (*parse)(const char *text, int64_t *amount, struct error *err);
    json_t *(*write)(int64_t amount);
};

static bool parse_count(const char *text, int64_t *count, struct error *err)
{
    return g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, count, NULL) ||
           error_set(err, ERROR_INVALID, "\"%.40s\" is not a whole number", text);
}

/* "1.5", or thousandths as Kubernetes writes them: "1500m". */
static bool parse_cores(const char *text, int64_t *millis, struct error *err)
{
    char *end;
    double cores = g_ascii_strtod(text, &end);
    bool thousandths = g_str_equal(end, "m");
    if (end == text || (*end && !thousandths) || !(fabs(cores) < 1e9)) {
        return error_set(err, ERROR_INVALID, "\"%.40s\" is not a number such as 2 or 0.5", text);
    }
    *millis = llround(thousandths ? cores : cores * 1000);
    return true;
}

static json_t *write_count(int64_t count)
{
    return json_integer(count);
}

static json_t *write_size(int64_t bytes)
{
    return json_string(units_format_size(bytes).text);
}

static json_t *write_duration(int64_t ms)
{
    return json_string(units_format_duration(ms).text);
}

static json_t *write_cores(int64_t millis)
{
    return millis % 1000 == 0 ? json_integer(millis / 1000) : json_real((double)millis / 1000);
}

static const struct scale *scale_of(const struct field *field)
{
    static const struct scale count = {"a whole number", 1, false, parse_count, write_count};
    static const struct scale size = {"a size such as \"512MiB\"", 1, true, units_parse_size,
                                      write_size};
    static const struct scale duration = {"a duration such as \"30s\"", 1000, true,
                                          units_parse_duration, write_duration};
    static const struct scale cores = {"a number", 1000, true, parse_cores, write_cores};
    return field->type == &field_size       ? &size
           : field->type == &field_duration ? &duration
           : field->type == &field_cores    ? &cores
                                            : &count;
}

static char *format(const struct scale *scale, int64_t amount)
{
    json_auto_t *value = scale->write(amount);
    return json_is_string(value) ? g_strdup(json_string_value(value))
                                 : g_strdup_printf("%.15g", json_number_value(value));
}

/* A field with no `max` has no bounds. */
static bool check_range(const struct field *field, int64_t amount, struct error *err)
{
    if (field->max == 0 || (amount >= field->min && amount <= field->max)) {
        return true;
    }
    g_autofree char *given = format(scale_of(field), amount);
    g_autofree char *min = format(scale_of(field), field->min);
    g_autofree char *max = format(scale_of(field), field->max);
    return error_set(err, ERROR_INVALID, "%s is not between %s and %s", given, min, max);
}

static bool number_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                        struct error *err)
{
    const struct scale *scale = scale_of(field);
    if (field->may_be_unlimited && g_strcmp0(json_string_value(value), "unlimited") == 0) {
        *(int64_t *)slot = field->max;
        return true;
    }
    if (json_is_string(value) && (scale->text_is_fine || typing == TYPING_LOOSE)) {
        return field_check_no_nul(value, err) &&
               scale->parse(json_string_value(value), slot, err) &&
               check_range(field, *(int64_t *)slot, err);
    }
    if (!json_is_number(value)) {
        return field_mismatch(value, scale->wanted, err);
    }
    double amount = json_number_value(value) * scale->factor;
    if (fabs(amount) > 9e15 || (scale->factor == 1 && amount != floor(amount))) {
        return error_set(err, ERROR_INVALID, "%.15g is not %s within range",
                         json_number_value(value), scale->wanted);
    }
    *(int64_t *)slot = llround(amount);
    return check_range(field, *(int64_t *)slot, err);
}

static json_t *number_write(const struct field *field, const void *slot)
{
    int64_t amount = *(const int64_t *)slot;
    bool is_left_out = amount == FIELD_NONE || (field->sparse && amount == field->fallback);
    return is_left_out ? NULL : scale_of(field)->write(amount);
}

static json_t *number_describe(const struct field *field)
{
    const struct scale *scale = scale_of(field);
    json_t *schema = scale->text_is_fine ? json_pack("{s[ss]}", "type", "string", "number")
                                         : json_pack("{ss}", "type", "integer");
    if (field->type == &field_size || field->type == &field_duration) {
        const char *example = field->type == &field_size ? "512MiB" : "30s";
        json_object_set_new(schema, "examples", json_pack("[s]", example));
    }
    if (field->max != 0) {
        json_t *(*bare)(int64_t) = scale->factor == 1 ? write_count : write_cores;
        json_object_set_new(schema, "minimum", bare(field->min));
        json_object_set_new(schema, "maximum", bare(field->max));
    }
    if (field->fallback != 0) {
        json_object_set_new(schema, "default", scale->write(field->fallback));
    }
    return schema;
}

static void number_reset(const struct field *field, void *slot)
{
    *(int64_t *)slot = field->nullable ? FIELD_NONE : field->fallback;
}

const struct field_type field_count = {number_read, number_write, number_describe, number_reset};
const struct field_type field_size = {number_read, number_write, number_describe, number_reset};
const struct field_type field_duration = {number_read, number_write, number_describe, number_reset};
const struct field_type field_cores = {number_read, number_write, number_describe, number_reset};

static bool time_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                      struct error *err)
{
    (void)field, (void)typing;
    static const char wanted[] = "a time with its offset, such as \"2027-03-14T07:00:00Z\"";
    if (!json_is_string(value)) {
        return field_mismatch(value, wanted, err);
    }
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(json_string_value(value), NULL);
    if (!time || g_date_time_to_unix(time) <= 0) {
        return error_set(err, ERROR_INVALID, "\"%.60s\" is not %s", json_string_value(value),
                         wanted);
    }
    /* Rounded up, so that what is due then is never early. */
    *(int64_t *)slot =
        g_date_time_to_unix(time) * SECOND_MS + (g_date_time_get_microsecond(time) + 999) / 1000;
    return field_check_no_nul(value, err);
}

static json_t *time_write(const struct field *field, const void *slot)
{
    (void)field;
    int64_t wall_ms = *(const int64_t *)slot;
    return wall_ms > 0 ? json_string(clock_format(wall_ms).text) : NULL;
}

static json_t *time_describe(const struct field *field)
{
    (void)field;
    return json_pack("{ss ss}", "type", "string", "format", "date-time");
}

const struct field_type field_time = {time_read, time_write, time_describe, NULL};
