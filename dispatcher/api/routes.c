#include "dispatcher/api/routes.h"

#include <string.h>

#include "dispatcher/api/access.h"
#include "dispatcher/api/parameters.h"
#include "dispatcher/api/sandboxes.h"
#include "dispatcher/e2b/control.h"
#include "dispatcher/e2b/routes.h"
#include "dispatcher/previews/previews.h"
#include "dispatcher/resources/resources.h"
#include "lib/base/clock.h"
#include "schemas/job.h"

static void refuse(struct call *call, const char *code, const struct error *err)
{
    call_reply(call, json_pack("{s{ss ss ss?}}", "error", "code", code, "message", err->message,
                               "field", *err->field ? err->field : NULL));
}

static const struct dialect native_dialect = {native_resources, "Authorization", access_check,
                                              refuse};

/* No two of them have a path in common. */
static const struct dialect *const dialects[] = {&native_dialect, &e2b_dialect, &envd_dialect,
                                                 NULL};

/* Leaves what the pattern captures in the call. */
static bool matches(const char *pattern, const char *path, struct call *call)
{
    g_clear_pointer(&call->id, g_free);
    g_clear_pointer(&call->part, g_free);
    g_clear_pointer(&call->path, g_free);
    while (*pattern && *path) {
        if (g_str_equal(pattern, "{path}")) {
            call->path = g_uri_unescape_string(path, NULL);
            return call->path != NULL;
        }
        if (*pattern == '{') {
            char **slot = g_str_has_prefix(pattern, "{id}") ? &call->id : &call->part;
            const char *end = strchrnul(path, '/');
            *slot = g_uri_unescape_segment(path, end, NULL);
            if (!*slot) {
                return false;
            }
            pattern = strchr(pattern, '}') + 1;
            path = end;
        } else if (*pattern++ != *path++) {
            return false;
        }
    }
    return !*pattern && !*path;
}

/* Sets call->route, or adds to `allowed` the methods of routes that only differ in that. */
static bool find_in_resource(struct call *call, const struct resource *resource, GString *allowed)
{
    const char *method = http_request_method(call->request);
    method = g_str_equal(method, "HEAD") ? "GET" : method;
    for (const struct route *route = resource->routes; route->method; route++) {
        if (!matches(route->pattern, http_request_path(call->request), call)) {
            continue;
        }
        if (g_str_equal(route->method, method)) {
            call->resource = resource;
            call->route = route;
            return true;
        }
        g_string_append_printf(allowed, "%s%s", allowed->len ? ", " : "", route->method);
    }
    return false;
}

static bool find_route(struct call *call, GString *allowed)
{
    for (const struct dialect *const *dialect = dialects; *dialect; dialect++) {
        for (const struct resource *const *each = (*dialect)->resources; *each; each++) {
            if (find_in_resource(call, *each, allowed)) {
                call->dialect = *dialect;
                return true;
            }
        }
    }
    return false;
}

static bool check_request(struct call *call, struct error *err)
{
    if (!parameters_check(call, err)) {
        return false;
    }
    if (call->id && !text_rule_check(&job_ref_rule, call->id, strlen(call->id), err)) {
        err->kind = ERROR_NOT_FOUND;
        return false;
    }
    if (call->services->is_stopping) {
        return error_set(err, ERROR_UNAVAILABLE, "this dispatcher is stopping");
    }
    int64_t wait_ms = parameter_value(call, "wait");
    call->deadline_ms = wait_ms > 0 ? clock_boot_ms() + wait_ms : 0;
    return true;
}

static void on_authorized(struct call *call)
{
    struct error err;
    if (!check_request(call, &err)) {
        call_fail(call, &err);
    } else if (call->route->enters_sandbox) {
        sandbox_enter(call, call->route->handler);
    } else {
        call->route->handler(call);
    }
}

void routes_handle(struct http_request *request, void *services)
{
    bool is_from_e2b = http_request_header(request, E2B_KEY_HEADER) != NULL;
    struct call *call = call_new(services, request, is_from_e2b ? &e2b_dialect : &native_dialect);
    if (previews_take(call) || envd_take_other_port(call)) {
        return;
    }
    g_autoptr(GString) allowed = g_string_new(NULL);
    struct error err;
    if (find_route(call, allowed)) {
        call->dialect->admit(call, call->route->scope, on_authorized);
    } else if (allowed->len > 0) {
        http_request_add_header(request, "Allow", allowed->str);
        error_record(&err, ERROR_INVALID, "this route takes %s", allowed->str);
        call_refuse(call, 405, "method_not_allowed", &err);
    } else {
        error_record(&err, ERROR_NOT_FOUND, "there is no route %s", http_request_path(request));
        call_fail(call, &err);
    }
}

json_t *routes_describe(void)
{
    json_t *list = json_array();
    for (const struct dialect *const *dialect = dialects; *dialect; dialect++) {
        for (const struct resource *const *each = (*dialect)->resources; *each; each++) {
            for (const struct route *route = (*each)->routes; route->method; route++) {
                json_array_append_new(list,
                                      json_pack("{ss ss ss ss}", "method", route->method, "path",
                                                route->pattern, "scope", scope_name(route->scope),
                                                "header", (*dialect)->header));
            }
        }
    }
    return list;
}
