#include "dispatcher/resources/components.h"

#include <string.h>

static void move(json_t *from, json_t *to, const char *key)
{
    json_object_set(to, key, json_object_get(from, key));
    json_object_del(from, key);
}

static bool is_required(const json_t *schema, const json_t *name)
{
    const json_t *required = json_object_get(schema, "required");
    for (size_t i = 0; i < json_array_size(required); i++) {
        if (json_equal(json_array_get(required, i), name)) {
            return true;
        }
    }
    return false;
}

/* Generated clients would send a default, and so override the project's. */
static void put_default_in_words(json_t *schema)
{
    const char *help = json_string_value(json_object_get(schema, "description"));
    g_autofree char *value = json_dumps(json_object_get(schema, "default"), JSON_ENCODE_ANY);
    if (value && help && !strstr(help, "default")) {
        json_object_set_new(schema, "description", json_sprintf("%s Default: %s.", help, value));
    }
    json_object_del(schema, "default");
}

/* As a new reference. */
static json_t *or_null(json_t *schema)
{
    json_t *wider = json_object();
    move(schema, wider, "description");
    json_t *forms = json_object_size(schema) == 1 ? json_object_get(schema, "anyOf") : NULL;
    forms = json_incref(forms) ?: json_pack("[O]", schema);
    json_array_append_new(forms, json_pack("{ss}", "type", "null"));
    json_object_set_new(wider, "anyOf", forms);
    return wider;
}

/* Only what a table reads is closed, and there a null counts as left out. */
static void allow_nulls(json_t *schema)
{
    if (!json_is_false(json_object_get(schema, "additionalProperties"))) {
        return;
    }
    json_t *properties = json_object_get(schema, "properties");
    const char *name;
    json_t *property;
    json_object_foreach (properties, name, property) {
        json_auto_t *key = json_string(name);
        if (!is_required(schema, key)) {
            json_object_set_new(properties, name, or_null(property));
        }
    }
}

static void hoist(json_t *components, json_t *schema)
{
    json_auto_t *component = json_copy(schema);
    json_object_clear(schema);
    move(component, schema, "description");
    const char *title = json_string_value(json_object_get(component, "title"));
    json_object_set_new(schema, "$ref", json_sprintf("#/components/schemas/%s", title));
    const json_t *namesake = json_object_get(components, title);
    if (namesake && !json_equal(namesake, component)) {
        g_error("two shapes have the title %s", title);
    }
    json_object_set(components, title, component);
}

static void refine(json_t *components, json_t *schema)
{
    if (!json_is_object(schema)) {
        return;
    }
    const char *name;
    size_t index;
    json_t *inner;
    json_object_foreach (json_object_get(schema, "properties"), name, inner) {
        refine(components, inner);
    }
    json_array_foreach (json_object_get(schema, "anyOf"), index, inner) {
        refine(components, inner);
    }
    refine(components, json_object_get(schema, "items"));
    refine(components, json_object_get(schema, "additionalProperties"));
    allow_nulls(schema);
    put_default_in_words(schema);
    if (json_object_get(schema, "title")) {
        hoist(components, schema);
    }
}

json_t *components_add(json_t *components, const struct field *shape)
{
    json_t *schema = field_describe(shape);
    refine(components, schema);
    return schema;
}
