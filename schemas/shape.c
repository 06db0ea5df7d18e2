#include "schemas/shape.h"

static json_t *shape_describe(const struct field *field)
{
    return field_describe(field->item);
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

static json_t *either_describe(const struct field *field)
{
    json_t *forms = json_array();
    for (const struct field *form = field->table->fields; form->type; form++) {
        json_array_append_new(forms, field_describe(form));
    }
    return json_pack("{so}", "anyOf", forms);
}

static json_t *media_describe(const struct field *field)
{
    return field->item ? field_describe(field->item)
                       : json_pack("{ss ss}", "type", "string", "format", "binary");
}

const struct field_type field_shape = {.describe = shape_describe};
const struct field_type field_real = {.describe = real_describe};
const struct field_type field_json = {.describe = json_describe};
const struct field_type field_either = {.describe = either_describe};
const struct field_type field_media = {.describe = media_describe};

const struct field any_text = {.type = &field_text};
const struct field any_count = {.type = &field_count};
const struct field any_bytes = {MEDIA("application/octet-stream")};
