/* Tables, and the types that hold other values: objects, lists and maps. */
#include "schemas/field.h"

#include <inttypes.h>
#include <string.h>

#include "lib/base/nearest.h"

bool field_mismatch(const json_t *value, const char *wanted, struct error *err)
{
    static const char *const kinds[] = {
        [JSON_OBJECT] = "a mapping", [JSON_ARRAY] = "a list",  [JSON_STRING] = "text",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "empty",
    };
    return error_set(err, ERROR_INVALID, "must be %s, not %s", wanted, kinds[json_typeof(value)]);
}

bool field_suggest(const char *complaint, const char *word, const char *const *names,
                   struct error *err)
{
    struct nearest nearest = {.word = word};
    for (const char *const *name = names; *name; name++) {
        nearest_offer(&nearest, *name);
    }
    if (nearest.best) {
        return error_set(err, ERROR_INVALID, "%s; did you mean \"%s\"?", complaint, nearest.best);
    }
    g_autofree char *all = g_strjoinv(", ", (char **)names);
    return error_set(err, ERROR_INVALID, "%s; use one of: %s", complaint, all);
}

static const struct field *find(const struct table *table, const char *name)
{
    for (const struct field *field = table->fields; field->name; field++) {
        if (strcmp(field->name, name) == 0) {
            return field;
        }
    }
    return NULL;
}

static bool refuse_unknown(const struct table *table, const char *name, struct error *err)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const struct field *field = table->fields; field->name; field++) {
        if (field->type == &field_object && find(field->table, name)) {
            return error_set(err, ERROR_INVALID, "unknown field; did you mean \"%s.%s\"?",
                             field->name, name);
        }
        g_ptr_array_add(names, (char *)field->name);
    }
    g_ptr_array_add(names, NULL);
    return field_suggest("unknown field", name, (const char *const *)names->pdata, err);
}

static void reset(const struct field *field, void *object)
{
    if (field->type->reset) {
        field->type->reset(field, (char *)object + field->offset);
    }
}

static bool read_field(const struct field *field, json_t *value, enum typing typing, void *object,
                       struct error *err)
{
    if (value && !json_is_null(value)) {
        return field->type->read(field, value, typing, (char *)object + field->offset, err);
    }
    reset(field, object);
    return !field->required || error_set(err, ERROR_INVALID, "is required");
}

static bool read_fields(const struct table *table, json_t *document, enum typing typing,
                        void *object, struct error *err)
{
    if (!json_is_object(document)) {
        return field_mismatch(document, "a mapping of fields", err);
    }
    for (const struct field *field = table->fields; field->name; field++) {
        if (!read_field(field, json_object_get(document, field->name), typing, object, err)) {
            return error_in_field(err, "%s", field->name);
        }
    }
    return !table->check || table->check(object, err);
}

bool table_read(const struct table *table, json_t *document, enum typing typing, void *object,
                struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach (document, name, value) {
        if (!find(table, name)) {
            refuse_unknown(table, name, err);
            return error_in_field(err, "%s", name);
        }
    }
    return read_fields(table, document, typing, object, err);
}

bool table_read_known(const struct table *table, json_t *document, void *object, struct error *err)
{
    return read_fields(table, document, TYPING_STRICT, object, err);
}

json_t *table_write(const struct table *table, const void *object, json_t *into)
{
    for (const struct field *field = table->fields; field->name; field++) {
        json_t *value = field->type->write(field, (const char *)object + field->offset);
        if (value || field->nullable) {
            json_object_set_new_nocheck(into, field->name, value ? value : json_null());
        }
    }
    return into;
}

json_t *field_describe(const struct field *field)
{
    json_t *schema = json_pack("{ss*}", "description", field->help);
    json_t *value = field->type->describe(field);
    if (field->title) {
        json_object_set_new(value, "title", json_string(field->title));
    }
    if (field->nullable) {
        value = json_pack("{s[o{ss}]}", "anyOf", value, "type", "null");
    }
    json_object_update_new(schema, value);
    return schema;
}

json_t *table_describe(const struct table *table)
{
    json_t *properties = json_object();
    json_t *required = json_array();
    for (const struct field *field = table->fields; field->name; field++) {
        json_object_set_new(properties, field->name, field_describe(field));
        if (field->required) {
            json_array_append_new(required, json_string(field->name));
        }
    }
    return json_pack("{ss so so sb}", "type", "object", "properties", properties, "required",
                     required, "additionalProperties", false);
}

static bool object_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                        struct error *err)
{
    return table_read(field->table, value, typing, slot, err);
}

static json_t *object_write(const struct field *field, const void *slot)
{
    return table_write(field->table, slot, json_object());
}

static json_t *object_describe(const struct field *field)
{
    return table_describe(field->table);
}

static bool optional_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                          struct error *err)
{
    *(bool *)slot = true;
    return object_read(field, value, typing, slot, err);
}

static json_t *optional_write(const struct field *field, const void *slot)
{
    return *(const bool *)slot ? object_write(field, slot) : NULL;
}

const struct field_type field_optional = {optional_read, optional_write, object_describe, NULL};

static void object_reset(const struct field *field, void *slot)
{
    for (const struct field *inner = field->table->fields; inner->name; inner++) {
        reset(inner, slot);
    }
}

const struct field_type field_object = {object_read, object_write, object_describe, object_reset};

/* Checks one item of a list or a map, and returns its canonical form as a new reference. */
static json_t *read_item(const struct field *item, json_t *value, enum typing typing,
                         struct error *err)
{
    g_autofree void *slot = g_malloc0(item->table ? item->table->size : sizeof(int64_t));
    return item->type->read(item, value, typing, slot, err) ? item->type->write(item, slot) : NULL;
}

static bool check_count(const struct field *field, size_t count, struct error *err)
{
    return (int64_t)count <= field->max ||
           error_set(err, ERROR_TOO_LARGE, "has %zu entries; the limit is %" PRId64, count,
                     field->max);
}

static bool list_read(const struct field *field, json_t *list, enum typing typing, void *slot,
                      struct error *err)
{
    if (!json_is_array(list)) {
        return field_mismatch(list, "a list", err);
    }
    if (!check_count(field, json_array_size(list), err)) {
        return false;
    }
    size_t index;
    json_t *value;
    json_array_foreach (list, index, value) {
        if (json_array_set_new(list, index, read_item(field->item, value, typing, err)) < 0) {
            return error_in_field(err, "[%zu]", index);
        }
    }
    *(json_t **)slot = list;
    return true;
}

static json_t *list_write(const struct field *field, const void *slot)
{
    json_t *list = *(json_t *const *)slot;
    if (field->sparse && json_array_size(list) == 0) {
        return NULL;
    }
    return list ? json_incref(list) : json_array();
}

/* What is only described, and never read, may have no bound. */
static json_t *describe_most(const struct field *field)
{
    return field->max ? json_integer(field->max) : NULL;
}

static json_t *list_describe(const struct field *field)
{
    return json_pack("{ss so so*}", "type", "array", "items", field_describe(field->item),
                     "maxItems", describe_most(field));
}

const struct field_type field_list = {list_read, list_write, list_describe, NULL};

static bool map_read(const struct field *field, json_t *map, enum typing typing, void *slot,
                     struct error *err)
{
    if (!json_is_object(map)) {
        return field_mismatch(map, "a mapping", err);
    }
    if (!check_count(field, json_object_size(map), err)) {
        return false;
    }
    const char *key;
    json_t *value;
    json_object_foreach (map, key, value) {
        if (!text_rule_check(field->rule, key, strlen(key), err) ||
            json_object_set_new_nocheck(map, key, read_item(field->item, value, typing, err)) < 0) {
            return error_in_field(err, "%s", key);
        }
    }
    *(json_t **)slot = map;
    return true;
}

static json_t *map_write(const struct field *field, const void *slot)
{
    json_t *map = *(json_t *const *)slot;
    if (json_object_size(map) > 0) {
        return json_incref(map);
    }
    return field->required ? json_object() : NULL;
}

static json_t *map_describe(const struct field *field)
{
    return json_pack("{ss so* so so*}", "type", "object", "propertyNames",
                     field->rule ? text_rule_describe(field->rule) : NULL, "additionalProperties",
                     field_describe(field->item), "maxProperties", describe_most(field));
}

const struct field_type field_map = {map_read, map_write, map_describe, NULL};
