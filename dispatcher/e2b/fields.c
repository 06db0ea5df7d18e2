#include "dispatcher/e2b/fields.h"

static bool any_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                     struct error *err)
{
    (void)typing, (void)err;
    if (field->type == &field_any) {
        *(json_t **)slot = value;
    }
    return true;
}

const struct field_type field_any = {.read = any_read};
const struct field_type field_ignored = {.read = any_read};

static bool flag_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                      struct error *err)
{
    return field_flag.read(field, value, typing, slot, err);
}

static void flag_reset(const struct field *field, void *slot)
{
    (void)field;
    *(bool *)slot = true;
}

const struct field_type field_flag_or_true = {.read = flag_read, .reset = flag_reset};

bool field_refuse(struct error *err)
{
    return error_set(err, ERROR_INVALID, "mayfly does not support this");
}

static bool unsupported_read(const struct field *field, json_t *value, enum typing typing,
                             void *slot, struct error *err)
{
    (void)field, (void)typing, (void)slot;
    bool has_size = json_is_array(value) || json_is_object(value) || json_is_string(value);
    size_t size = json_array_size(value) + json_object_size(value) + json_string_length(value);
    return (has_size && size == 0) || field_refuse(err);
}

const struct field_type field_unsupported = {.read = unsupported_read};
