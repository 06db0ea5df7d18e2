/* The field types that are written as words: text, content, choices and flags. */
#include "schemas/field.h"

#include <string.h>

/* `class` is ranges and single characters, all refused if it starts with ^. */
static bool class_has(const char *class, char c)
{
    bool negated = *class == '^';
    for (const char *at = class + negated; *at; at++) {
        bool range = at[1] == '-' && at[2];
        if (range ? c >= at[0] && c <= at[2] : c == at[0]) {
            return !negated;
        }
        at += range ? 2 : 0;
    }
    return negated;
}

static bool has_shape(const struct text_rule *rule, const char *text)
{
    if (rule->first && (*text == '\0' || !class_has(rule->first, *text))) {
        return false;
    }
    for (const char *at = text + 1; rule->first && *at; at++) {
        if (!class_has(rule->rest, *at)) {
            return false;
        }
    }
    return !rule->accepts || rule->accepts(text);
}

static bool check_no_nul(const char *text, size_t size, struct error *err)
{
    return strlen(text) == size || error_set(err, ERROR_INVALID, "may not hold a NUL character");
}

bool field_check_no_nul(const json_t *value, struct error *err)
{
    return check_no_nul(json_string_value(value), json_string_length(value), err);
}

bool text_rule_check(const struct text_rule *rule, const char *text, size_t size, struct error *err)
{
    if (size > rule->longest) {
        return error_set(err, ERROR_INVALID, "is %zu bytes long; the limit is %zu", size,
                         rule->longest);
    }
    if (!check_no_nul(text, size, err)) {
        return false;
    }
    if (has_shape(rule, text)) {
        return true;
    }
    return rule->secret ? error_set(err, ERROR_INVALID, "is not %s", rule->shape)
                        : error_set(err, ERROR_INVALID, "\"%.80s\" is not %s", text, rule->shape);
}

json_t *text_rule_describe(const struct text_rule *rule)
{
    json_t *pattern = rule->first ? json_sprintf("^[%s][%s]*$", rule->first, rule->rest)
                                  : json_string(rule->pattern);
    return json_pack("{ss sI so*}", "type", "string", "maxLength", (json_int_t)rule->longest,
                     "pattern", pattern);
}

static bool expect_text(const json_t *value, struct error *err)
{
    bool scalar = !json_is_object(value) && !json_is_array(value);
    return json_is_string(value) || field_mismatch(value, scalar ? "text in quotes" : "text", err);
}

static bool text_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                      struct error *err)
{
    (void)typing;
    const char *text = *(const char **)slot = json_string_value(value);
    return expect_text(value, err) &&
           (field->rule ? text_rule_check(field->rule, text, json_string_length(value), err)
                        : field_check_no_nul(value, err));
}

static json_t *text_write(const struct field *field, const void *slot)
{
    (void)field;
    const char *text = *(const char *const *)slot;
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
    return json_string_nocheck(valid);
}

static json_t *text_describe(const struct field *field)
{
    json_t *schema = field->rule ? text_rule_describe(field->rule) //
                                 : json_pack("{ss}", "type", "string");
    json_object_set_new(schema, "default", json_string(field->fallback_text));
    return schema;
}

static void text_reset(const struct field *field, void *slot)
{
    *(const char **)slot = field->fallback_text;
}

const struct field_type field_text = {text_read, text_write, text_describe, text_reset};

static bool content_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                         struct error *err)
{
    (void)field, (void)typing;
    *(json_t **)slot = value;
    return expect_text(value, err);
}

static json_t *content_write(const struct field *field, const void *slot)
{
    (void)field;
    return json_incref(*(json_t *const *)slot);
}

const struct field_type field_content = {content_read, content_write, text_describe, NULL};

static bool choice_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                        struct error *err)
{
    (void)typing;
    if (!expect_text(value, err) || !field_check_no_nul(value, err)) {
        return false;
    }
    const char *word = json_string_value(value);
    for (int i = 0; field->choices[i]; i++) {
        if (strcmp(field->choices[i], word) == 0) {
            *(int *)slot = i;
            return true;
        }
    }
    g_autofree char *complaint = g_strdup_printf("\"%.80s\" is not a choice", word);
    return field_suggest(complaint, word, field->choices, err);
}

static json_t *choice_write(const struct field *field, const void *slot)
{
    int index = *(const int *)slot;
    return index == FIELD_NONE ? NULL : json_string(field->choices[index]);
}

static json_t *choice_describe(const struct field *field)
{
    json_t *names = json_array();
    for (const char *const *name = field->choices; *name; name++) {
        json_array_append_new(names, json_string(*name));
    }
    bool has_default = !field->required && !field->nullable && field->fallback != FIELD_NONE;
    const char *fallback = has_default ? field->choices[field->fallback] : NULL;
    return json_pack("{ss so ss*}", "type", "string", "enum", names, "default", fallback);
}

static void choice_reset(const struct field *field, void *slot)
{
    *(int *)slot = field->nullable ? FIELD_NONE : (int)field->fallback;
}

const struct field_type field_choice = {choice_read, choice_write, choice_describe, choice_reset};

static bool flag_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                      struct error *err)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    (void)field;
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
        if (typing == TYPING_LOOSE && json_is_string(value) &&
            g_ascii_strcasecmp(json_string_value(value), words[i]) == 0) {
            value = json_boolean(i % 2);
        }
    }
    *(bool *)slot = json_is_true(value);
    return json_is_boolean(value) || field_mismatch(value, "true or false", err);
}

static json_t *flag_write(const struct field *field, const void *slot)
{
    bool set = *(const bool *)slot;
    return set || field->required ? json_boolean(set) : NULL;
}

static json_t *flag_describe(const struct field *field)
{
    (void)field;
    return json_pack("{ss}", "type", "boolean");
}

const struct field_type field_flag = {flag_read, flag_write, flag_describe, NULL};
