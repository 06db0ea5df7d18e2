#include "dispatcher/resources/openapi.h"

#include <string.h>

#include "dispatcher/api/parameters.h"
#include "dispatcher/resources/components.h"
#include "dispatcher/resources/resources.h"
#include "lib/base/array.h"

static const struct status {
    unsigned number;
    const char *meaning;
    enum {
        IF_LISTED,
        IF_KEYED,
        IF_GUARDED, /* by a key or a link */
        IF_BODY,
        ANYWHERE
    } when;
} statuses[] = {
    {200, "Done.", IF_LISTED},
    {201, "Made.", IF_LISTED},
    {206, "The range that was asked for.", IF_LISTED},
    {400, "The request is invalid.", ANYWHERE},
    {401, "The key is missing or wrong.", IF_KEYED},
    {403, "The key, the link or the project does not allow it.", IF_GUARDED},
    {404, "Something that the request names does not exist.", IF_GUARDED},
    {409, "It conflicts with what exists, or with its state.", IF_LISTED},
    {413, "The body, or a part of it, is too large.", IF_BODY},
    {416, "The range is outside the file.", IF_LISTED},
    {429, "A quota is used up. See Retry-After.", IF_LISTED},
    {431, "The URL and the headers are too large.", ANYWHERE},
    {500, "mayfly failed.", ANYWHERE},
    {503, "A service is down or the dispatcher is busy. See Retry-After.", ANYWHERE},
    {507, "The sandbox's disk is full.", IF_LISTED},
};

static bool is_listed(const struct route *route, unsigned number)
{
    bool has_success = false;
    for (size_t i = 0; i < ARRAY_LENGTH(route->statuses) && route->statuses[i]; i++) {
        if (route->statuses[i] == number) {
            return true;
        }
        has_success |= route->statuses[i] < 300;
    }
    return number == 200 && (!has_success || route->streams);
}

static bool can_answer(const struct route *route, const struct status *status)
{
    bool is_keyed = route->scope != SCOPE_OPEN;
    const bool cases[] = {
        [IF_KEYED] = is_keyed,
        [IF_GUARDED] = is_keyed || strchr(route->pattern, '{'),
        [IF_BODY] = route->takes != NULL,
        [ANYWHERE] = true,
    };
    return cases[status->when] || is_listed(route, status->number);
}

/* OpenAPI 3.1 has no word for the parts of a stream. */
static json_t *describe_content(json_t *components, const struct field *shape)
{
    bool is_json = shape->type != &field_media;
    return json_pack("{s{so so*}}", is_json ? "application/json" : shape->name, "schema",
                     components_add(components, shape), "x-itemSchema",
                     !is_json && shape->item ? components_add(components, shape->item) : NULL);
}

static json_t *describe_answer(json_t *components, const struct status *status,
                               const struct field *shape)
{
    return json_pack("{ss so}", "description", status->meaning, "content",
                     describe_content(components, shape));
}

static json_t *describe_answers(json_t *components, const struct route *route)
{
    json_t *answers = json_object();
    for (const struct status *each = statuses; each < statuses + ARRAY_LENGTH(statuses); each++) {
        g_autofree char *number = g_strdup_printf("%u", each->number);
        const struct field *shape =
            each->number == 200 && route->streams ? route->streams : route->gives;
        if (can_answer(route, each)) {
            json_object_set_new(
                answers, number,
                each->number < 300 ? describe_answer(components, each, shape)
                                   : json_pack("{ss+}", "$ref", "#/components/responses/", number));
        }
    }
    return answers;
}

static json_t *describe_refusals(json_t *components)
{
    json_t *refusals = json_object();
    for (const struct status *each = statuses; each < statuses + ARRAY_LENGTH(statuses); each++) {
        g_autofree char *number = g_strdup_printf("%u", each->number);
        if (each->number >= 400) {
            json_object_set_new(refusals, number, describe_answer(components, each, &error_shape));
        }
    }
    return refusals;
}

static json_t *describe_parameter(const struct resource *resource, const char *name,
                                  const char *place, bool is_required)
{
    const struct field *field = parameter_find(resource, name);
    if (!field) {
        g_error("no table of %s has the parameter %s", resource->tag, name);
    }
    json_t *schema = field->type->describe(field);
    if (is_required && field->type == &field_text) {
        json_object_set_new(schema, "minLength", json_integer(1));
    }
    return json_pack("{ss ss ss sb so}", "name", name, "in", place, "description", field->help,
                     "required", is_required, "schema", schema);
}

static json_t *describe_parameters(const struct resource *resource, const struct route *route)
{
    json_t *list = json_array();
    for (const char *at = route->pattern; (at = strchr(at, '{')); at++) {
        g_autofree char *name = g_strndup(at + 1, strcspn(at + 1, "}"));
        json_array_append_new(list, describe_parameter(resource, name, "path", true));
    }
    for (size_t i = 0; route->parameters[i]; i++) {
        json_array_append_new(
            list, describe_parameter(resource, route->parameters[i], "query", i < route->needs));
    }
    for (const char *const *name = route->headers; *name; name++) {
        json_array_append_new(list, describe_parameter(resource, *name, "header", false));
    }
    if (route->scope != SCOPE_OPEN && !route->takes_metrics_key) {
        json_array_append_new(list, describe_parameter(resource, PROJECT_HEADER, "header", false));
    }
    return list;
}

static json_t *describe_body(json_t *components, const struct route *route)
{
    return json_pack("{sb so}", "required",
                     !route->body_is_optional && route->takes->type != &field_media, "content",
                     describe_content(components, route->takes));
}

static json_t *describe_operation(json_t *components, const struct resource *resource,
                                  const struct route *route)
{
    if (!route->id || !route->summary || !route->gives) {
        g_error("%s %s lacks an id, a summary or an answer", route->method, route->pattern);
    }
    json_t *security = route->scope == SCOPE_OPEN
                           ? json_array()
                           : json_pack("[{s[s]}]", "key", scope_name(route->scope));
    return json_pack("{ss s[s] ss so so so* so}", "operationId", route->id, "tags", resource->tag,
                     "summary", route->summary, "security", security, "parameters",
                     describe_parameters(resource, route), "requestBody",
                     route->takes ? describe_body(components, route) : NULL, "responses",
                     describe_answers(components, route));
}

static void add_paths(json_t *paths, json_t *components, const struct resource *resource)
{
    for (const struct route *route = resource->routes; route->method; route++) {
        g_autofree char *method = g_ascii_strdown(route->method, -1);
        json_object_update_missing_new(paths, json_pack("{s{}}", route->pattern));
        json_object_set_new(json_object_get(paths, route->pattern), method,
                            describe_operation(components, resource, route));
    }
}

json_t *openapi_describe(void)
{
    json_t *tags = json_array();
    json_t *paths = json_object();
    json_t *components = json_object();
    for (const struct resource *const *each = native_resources; *each; each++) {
        if ((*each)->tag) {
            json_array_append_new(
                tags, json_pack("{ss ss}", "name", (*each)->tag, "description", (*each)->about));
            add_paths(paths, components, *each);
        }
    }
    json_t *info = json_pack("{ss ss ss}", "title", "mayfly", "version", "1", "summary",
                             "A job fleet that runs every job in a fresh Linux sandbox.");
    json_t *key = json_pack("{ss ss ss}", "type", "http", "scheme", "bearer", "description",
                            "An operation names the least scope that its key needs: "
                            "read, submit, admin or operator.");
    return json_pack("{ss so so so s{s{so} so so}}", "openapi", "3.1.0", "info", info, "tags", tags,
                     "paths", paths, "components", "securitySchemes", "key", key, "responses",
                     describe_refusals(components), "schemas", components);
}

static void send_document(struct call *call)
{
    /* It never changes, and anyone may ask for it. */
    static char *text;
    if (!text) {
        json_auto_t *document = openapi_describe();
        text = json_dumps(document, JSON_COMPACT | JSON_REAL_PRECISION(10));
    }
    call_reply_bytes(call, "application/json", text, strlen(text));
}

static const struct field document = {.type = &field_json, .help = "An OpenAPI 3.1 document."};

static const struct route routes[] = {
    {"GET", "/openapi.json", SCOPE_OPEN, send_document, "getDescription", "Describe the API",
     .gives = &document},
    {0},
};

const struct resource openapi_resource = {"description", "This document.", .routes = routes};
