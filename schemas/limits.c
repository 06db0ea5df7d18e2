#include "schemas/limits.h"

#include <glib.h>

static const struct field limit_fields[] = {
    {FIELD_AS("cpu", cores, limits, cpu_millis), .fallback = 1000, .min = 10, .max = 1024 * 1000LL,
     .help = "Cores' worth of processor time."},
    {FIELD_AS("memory", size, limits, memory_bytes), .fallback = 512 * MIB, .min = 8 * MIB,
     .max = 16 * TIB, .help = "Most memory in use at once."},
    {FIELD_AS("disk", size, limits, disk_bytes), .fallback = GIB, .min = MIB, .max = 8 * TIB,
     .help = "Room for inputs, outputs and all else that the job writes."},
    {FIELD(count, limits, processes), .fallback = 256, .min = 1, .max = 65536,
     .help = "Most processes and threads at once."},
    {FIELD_AS("timeout", duration, limits, timeout_ms), .fallback = 10 * MINUTE_MS, .min = 1,
     .max = DAY_MS, .help = "Wall time until the command is killed. Transfers do not count."},
    {FIELD_AS("logs", size, limits, log_bytes), .fallback = 64 * MIB, .min = 16 * KIB,
     .max = 16 * GIB, .help = "How much of each of stdout and stderr is kept."},
    {0},
};
const struct table limit_table = {limit_fields, sizeof(struct limits), NULL};

static int64_t *slot_of(const struct limits *limits, const struct field *field)
{
    return (int64_t *)((char *)limits + field->offset);
}

static bool is_given(const json_t *given, const struct field *field)
{
    const json_t *value = json_object_get(given, field->name);
    return value && !json_is_null(value);
}

static bool some_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                      struct error *err)
{
    if (!table_read(&limit_table, value, typing, slot, err)) {
        return false;
    }
    for (field = limit_fields; field->name; field++) {
        *slot_of(slot, field) *= is_given(value, field);
    }
    return true;
}

static json_t *some_write(const struct field *field, const void *slot)
{
    json_t *document = json_object();
    for (field = limit_fields; field->name; field++) {
        if (*slot_of(slot, field) > 0) {
            json_object_set_new(document, field->name,
                                field->type->write(field, slot_of(slot, field)));
        }
    }
    return document;
}

static json_t *some_describe(const struct field *field)
{
    json_t *schema = table_describe(&limit_table);
    for (field = limit_fields; field->name; field++) {
        json_object_del(json_object_get(json_object_get(schema, "properties"), field->name),
                        "default");
    }
    return schema;
}

const struct field_type field_some_limits = {some_read, some_write, some_describe, NULL};

struct limits limits_usual(void)
{
    struct limits limits = {0};
    for (const struct field *field = limit_fields; field->name; field++) {
        *slot_of(&limits, field) = field->fallback;
    }
    return limits;
}

void limits_fill(struct limits *limits, const json_t *given, const struct limits *defaults,
                 const struct limits *most)
{
    for (const struct field *field = limit_fields; field->name; field++) {
        if (!is_given(given, field)) {
            int64_t usual = *slot_of(defaults, field) ?: field->fallback;
            *slot_of(limits, field) = MIN(usual, *slot_of(most, field) ?: usual);
        }
    }
}

bool limits_check_within(const struct limits *limits, const struct limits *most, struct error *err)
{
    for (const struct field *field = limit_fields; field->name; field++) {
        const int64_t *bound = slot_of(most, field);
        if (*bound > 0 && *slot_of(limits, field) > *bound) {
            json_auto_t *value = field->type->write(field, bound);
            g_autofree char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
            error_record(err, ERROR_FORBIDDEN, "is more than the project's limits.max.%s, %s",
                         field->name, json_string_value(value) ?: text);
            return error_in_field(err, "%s", field->name);
        }
    }
    return true;
}
