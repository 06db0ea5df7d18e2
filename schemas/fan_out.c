#include "schemas/fan_out.h"

#include "schemas/job.h"

static bool check_item(const void *object, struct error *err)
{
    const char *path;
    json_t *source;
    json_object_foreach (((const struct item *)object)->inputs, path, source) {
        /* A key's limit on secrets is checked at submit, which does not read pages. */
        if (json_object_get(source, "secret")) {
            error_record(err, ERROR_INVALID, "an item cannot take a secret; give it to the step");
            return error_in_field(err, "inputs.%s", path);
        }
    }
    return true;
}

static const struct text_rule value_rule = {.longest = 64 * KIB};
static const struct field input = {.type = &field_object, .table = &source_table, .title = "Input"};
static const struct field item_fields[] = {
    {FIELD(text, item, value), .rule = &value_rule,
     .help = "MAYFLY_ITEM. By default, the item's index."},
    {FIELD(map, item, env), .rule = &variable_rule, .item = &argument_field, .max = 4096,
     .help = "Variables, over the step's."},
    {FIELD(map, item, inputs), .rule = &path_rule, .item = &input, .max = 10000,
     .help = "Inputs, over the step's."},
    {0},
};
static const struct table item_table = {item_fields, sizeof(struct item), check_item};

bool item_read(json_t *document, enum typing typing, struct item *item, struct error *err)
{
    *item = (struct item){0};
    if (json_is_object(document)) {
        return table_read(&item_table, document, typing, item, err);
    }
    return json_is_string(document)
               ? field_text.read(&argument_field, document, typing, &item->value, err)
               : field_mismatch(document, "text, a number, or a mapping with env and inputs", err);
}

/* As a new reference. A whole number is its digits; "1.10" would not survive as a number. */
static json_t *canonical_item(json_t *value, enum typing typing, struct error *err)
{
    if (json_is_integer(value)) {
        return json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    }
    if (json_is_real(value) || json_is_boolean(value)) {
        field_mismatch(value, "a whole number, or text in quotes", err);
        return NULL;
    }
    struct item item;
    if (!item_read(value, typing, &item, err)) {
        return NULL;
    }
    return json_is_object(value) ? table_write(&item_table, &item, json_object())
                                 : json_incref(value);
}

static bool read_list(json_t *list, enum typing typing, struct fan_out *fan_out, struct error *err)
{
    *fan_out = (struct fan_out){FAN_OUT_LIST, list, .count = (int64_t)json_array_size(list)};
    if (fan_out->count > FAN_OUT_MAX_ITEMS) {
        return error_set(err, ERROR_TOO_LARGE, "has %zu items; the limit is %d",
                         json_array_size(list), FAN_OUT_MAX_ITEMS);
    }
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (json_array_set_new(list, i, canonical_item(json_array_get(list, i), typing, err)) < 0) {
            return error_in_field(err, "[%zu]", i);
        }
    }
    return true;
}

static bool check_form(const void *object, struct error *err)
{
    const struct fan_out *fan_out = object;
    if (!!fan_out->files + !!fan_out->step + !!fan_out->pages != 1) {
        return error_set(err, ERROR_INVALID, "must be a list, {files: STEP} or {step: STEP}");
    }
    int64_t size = MAX(fan_out->page_size, 1);
    bool adds_up = (int64_t)json_array_size(fan_out->pages) == (fan_out->count + size - 1) / size &&
                   !fan_out->pages == !fan_out->page_size;
    return adds_up ||
           error_set(err, ERROR_INVALID,
                     "`pages` must hold `count` items, `page_size` in each but the last");
}

static const struct field page = {.type = &field_text, .rule = &blob_rule};
static const struct field form_fields[] = {
    {FIELD(text, fan_out, files), .rule = &step_name_rule,
     .help = "A step, for each file that it wrote."},
    {FIELD(text, fan_out, step), .rule = &step_name_rule,
     .help = "A step that fans out, to follow item by item."},
    {FIELD(list, fan_out, pages), .item = &page, .max = 4096, .sparse = true,
     .help = "Blobs that each hold a part of a long list, as JSON."},
    {FIELD(count, fan_out, page_size), .min = 1, .max = FAN_OUT_MAX_ITEMS, .sparse = true,
     .help = "How many items each page but the last has."},
    {FIELD(count, fan_out, count), .min = 1, .max = FAN_OUT_MAX_ITEMS, .sparse = true,
     .help = "How many the pages have in all."},
    {0},
};
static const struct table form_table = {form_fields, sizeof(struct fan_out), check_form};

static bool fan_out_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                         struct error *err)
{
    (void)field;
    struct fan_out *fan_out = slot;
    if (json_is_array(value)) {
        return read_list(value, typing, fan_out, err);
    }
    if (!json_is_object(value)) {
        return field_mismatch(value, "a list, {files: STEP} or {step: STEP}", err);
    }
    bool is_good = table_read(&form_table, value, typing, fan_out, err);
    fan_out->kind = fan_out->files ? FAN_OUT_FILES : fan_out->step ? FAN_OUT_STEP : FAN_OUT_LIST;
    return is_good;
}

static json_t *fan_out_write(const struct field *field, const void *slot)
{
    (void)field;
    const struct fan_out *fan_out = slot;
    if (fan_out->kind == FAN_OUT_NONE || fan_out->items) {
        return json_incref(fan_out->items);
    }
    return table_write(&form_table, fan_out, json_object());
}

static json_t *fan_out_describe(const struct field *field)
{
    (void)field;
    return json_pack("{s[{ss si s{s[{s[ss]}o]}}o]}", "anyOf", "type", "array", "maxItems",
                     FAN_OUT_MAX_ITEMS, "items", "anyOf", "type", "string", "integer",
                     table_describe(&item_table), table_describe(&form_table));
}

const struct field_type field_fan_out = {fan_out_read, fan_out_write, fan_out_describe, NULL};

const char *fan_out_source(const struct fan_out *fan_out)
{
    return fan_out->files ?: fan_out->step;
}

json_t *fan_out_page(const struct fan_out *fan_out, size_t first, size_t page_size)
{
    json_t *items = json_array();
    for (size_t i = first; i < MIN(first + page_size, json_array_size(fan_out->items)); i++) {
        json_array_append(items, json_array_get(fan_out->items, i));
    }
    return items;
}
