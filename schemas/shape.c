#include "schemas/shape.h"

void schema_require(json_t *schema, const char *name, bool is_required)
{
    json_t *required = json_object_get(schema, "required");
    for (size_t i = json_array_size(required); i-- > 0;) {
        if (g_str_equal(json_string_value(json_array_get(required, i)), name)) {
            json_array_remove(required, i);
        }
    }
    if (is_required) {
        json_array_append_new(required, json_string(name));
    }
}

static json_t *open_object(void)
{
    return json_pack("{ss s{} s[]}", "type", "object", "properties", "required");
}

static void put_member(json_t *schema, const struct field *member)
{
    json_t *properties = json_object_get(schema, "properties");
    if (member->type) {
        json_t *value = field_describe(member);
        json_object_del(value, "default");
        json_object_set_new(properties, member->name, value);
    } else {
        json_object_del(properties, member->name);
    }
    schema_require(schema, member->name, member->required);
}

static struct field as_written(struct field field)
{
    if (field.type == &field_object || field.type == &field_optional) {
        field.type = &field_written;
    }
    return field;
}

json_t *table_describe_written(const struct table *table)
{
    json_t *schema = open_object();
    g_autofree char *least = g_malloc0(table->size);
    for (const struct field *field = table->fields; field->name; field++) {
        if (field->type->reset) {
            field->type->reset(field, least + field->offset);
        }
        json_auto_t *value = field->type->write(field, least + field->offset);
        struct field member = as_written(*field);
        struct field item = as_written(field->item ? *field->item : member);
        member.item = &item;
        member.title = field->table ? NULL : field->title; /* which is of the object that is read */
        member.required |= field->nullable || value;
        put_member(schema, &member);
    }
    return schema;
}

static json_t *shape_describe(const struct field *field)
{
    return field_describe(field->item);
}

static json_t *members_describe(const struct field *field)
{
    json_t *schema = field->item ? field->item->type->describe(field->item) : open_object();
    for (const struct field *member = field->table->fields; member->name; member++) {
        put_member(schema, member);
    }
    return schema;
}

static json_t *written_describe(const struct field *field)
{
    return table_describe_written(field->table);
}

static json_t *either_describe(const struct field *field)
{
    json_t *forms = json_array();
    for (const struct field *form = field->table->fields; form->type; form++) {
        json_array_append_new(forms, field_describe(form));
    }
    return json_pack("{so}", "anyOf", forms);
}

static json_t *real_describe(const struct field *field)
{
    (void)field;
    return json_pack("{ss}", "type", "number");
}

static json_t *json_describe(const struct field *field)
{
    (void)field;
    return json_object();
}

static json_t *media_describe(const struct field *field)
{
    bool is_text = field->item || g_str_has_prefix(field->name, "text/");
    return json_pack("{ss ss*}", "type", "string", "format", is_text ? NULL : "binary");
}

const struct field_type field_shape = {.describe = shape_describe};
const struct field_type field_members = {.describe = members_describe};
const struct field_type field_written = {.describe = written_describe};
const struct field_type field_either = {.describe = either_describe};
const struct field_type field_real = {.describe = real_describe};
const struct field_type field_json = {.describe = json_describe};
const struct field_type field_media = {.describe = media_describe};

const struct field any_text = {.type = &field_text};
const struct field any_count = {.type = &field_count};
const struct field any_time = {.type = &field_time};
const struct field any_bytes = {MEDIA("application/octet-stream")};
const struct field any_tar = {MEDIA("application/x-tar")};
