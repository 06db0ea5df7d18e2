#include "dispatcher/api/parameters.h"

#include <string.h>

#include "dispatcher/api/routes.h"
#include "schemas/result.h"

static bool is_label(const char *text)
{
    return strchr(text, '=') != NULL;
}

static const struct text_rule label_rule = {
    .longest = 2 * KIB, .accepts = is_label, .pattern = "=", .shape = "KEY=VALUE"};
static const struct field label = {.type = &field_text, .rule = &label_rule};

static const struct field common[] = {
    {PARAMETER("wait", duration), .max = 10 * MINUTE_MS,
     .help = "Hold the answer until it is final, or this long."},
    {PARAMETER("limit", count), .fallback = 100, .min = 1, .max = 1000,
     .help = "The most that a page may hold."},
    {PARAMETER("cursor", text), .help = "What the last page gave."},
    {PARAMETER("state", choice), .choices = job_state_names, .fallback = FIELD_NONE,
     .help = "Only those in this state."},
    {PARAMETER("label", list), .item = &label,
     .help = "Only those with all of these, as KEY=VALUE."},
    {PARAMETER("finished_by", time),
     .help = "Retry only what had ended by then, so that a repeat changes nothing."},
    {PARAMETER("jobs", flag), .fallback = true, .help = "If false, steps do not list their jobs."},
    {PARAMETER("traceparent", text), .help = "W3C's. A malformed one is ignored."},
    {PARAMETER("tracestate", text), .help = "Goes with traceparent."},
    {PARAMETER("Range", text), .help = "One range, as `bytes=0-1023`."},
    {PARAMETER("If-Range", text), .help = "An ETag. If the file has another, all of it is sent."},
    {PARAMETER(PROJECT_HEADER, text), .rule = &project_name_rule,
     .help = "For the operator's key: the project to act in, if not `default`."},
    {0},
};

static const struct field *find(const struct field *fields, const char *name)
{
    for (; fields && fields->name; fields++) {
        if (g_str_equal(fields->name, name)) {
            return fields;
        }
    }
    return NULL;
}

const struct field *parameter_find(const struct resource *resource, const char *name)
{
    return find(resource->parameters, name) ?: find(common, name);
}

static bool read_value(const struct field *field, const char *text, int64_t *value,
                       struct error *err)
{
    static const char *const words[] = {"false", "true", NULL};
    static const struct field flag = {.type = &field_choice, .choices = words};
    field = field->type == &field_list ? field->item : field->type == &field_flag ? &flag : field;
    union {
        int64_t number;
        int index;
    } slot = {0};
    json_auto_t *given = json_string_nocheck(text);
    bool is_valid = field->type->read(field, given, TYPING_LOOSE, &slot, err);
    *value = field->type == &field_choice ? slot.index : slot.number;
    return is_valid;
}

static bool check_pair(const struct call *call, const struct http_pair *pair, struct error *err)
{
    const char *const *names = call->route->parameters;
    if (!g_strv_contains(names, pair->name)) {
        return *names ? field_suggest("unknown parameter", pair->name, names, err)
                      : error_set(err, ERROR_INVALID, "this route takes no parameters");
    }
    /* E2B's routes have no tables, and their handlers check the values. */
    return !call->resource->tag ||
           read_value(parameter_find(call->resource, pair->name), pair->value, &(int64_t){0}, err);
}

static bool blame(const char *name, struct error *err)
{
    error_record_field(err, "%s", name);
    return document_name_field(err);
}

bool parameters_check(const struct call *call, struct error *err)
{
    size_t count = 0;
    const struct http_pair *pairs = http_request_parameters(call->request, &count);
    for (size_t i = 0; i < count; i++) {
        if (!check_pair(call, &pairs[i], err)) {
            return blame(pairs[i].name, err);
        }
    }
    for (size_t i = 0; i < call->route->needs; i++) {
        const char *name = call->route->parameters[i];
        if (!*(http_request_parameter(call->request, name) ?: "")) {
            error_record(err, ERROR_INVALID, "is required");
            return blame(name, err);
        }
    }
    return true;
}

int64_t parameter_value(const struct call *call, const char *name)
{
    const struct field *field = parameter_find(call->resource, name);
    const char *text = http_request_parameter(call->request, name);
    int64_t value = field->fallback;
    if (text) {
        read_value(field, text, &value, &(struct error){0});
    }
    return value;
}
