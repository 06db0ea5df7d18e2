#include "dispatcher/api/routes.h"

#include <string.h>

#include "lib/base/array.h"
#include "lib/digest/digest.h"
#include "schemas/job.h"

/* Zero is not an access: a row that forgot to choose one needs the key. */
enum access {
    ACCESS_OPEN = 1,
    ACCESS_KEY,
};

static const struct route {
    const char *method;
    const char *pattern; /* {id} is one step; {path} is all the rest */
    enum access access;
    call_step *handler;
    const char *parameters[7];
} routes[] = {
    {"POST", "/v1/jobs", ACCESS_KEY, jobs_submit, {"wait"}},
    {"GET",
     "/v1/jobs",
     ACCESS_KEY,
     jobs_list,
     {"state", "queue", "batch", "label", "limit", "cursor"}},
    {"POST", "/v1/jobs/batch", ACCESS_KEY, batches_submit, {NULL}},
    {"POST",
     "/v1/jobs/cancel",
     ACCESS_KEY,
     jobs_cancel,
     {"state", "queue", "batch", "label", "cursor"}},
    {"POST",
     "/v1/jobs/retry",
     ACCESS_KEY,
     jobs_retry,
     {"state", "queue", "batch", "label", "cursor"}},
    {"POST", "/v1/jobs/{id}/cancel", ACCESS_KEY, jobs_cancel, {"wait"}},
    {"POST", "/v1/jobs/{id}/retry", ACCESS_KEY, jobs_retry, {"wait"}},
    {"GET", "/v1/jobs/{id}/attempts", ACCESS_KEY, jobs_attempts, {NULL}},
    {"GET", "/v1/jobs/{id}", ACCESS_KEY, jobs_show, {"wait"}},
    {"GET", "/v1/jobs/{id}/logs", ACCESS_KEY, logs_send, {"stream", "follow", "offset", "attempt"}},
    {"GET", "/v1/jobs/{id}/outputs", ACCESS_KEY, outputs_send, {NULL}},
    {"GET", "/v1/jobs/{id}/outputs/{path}", ACCESS_KEY, outputs_send, {NULL}},
    {"GET", "/v1/batches/{id}", ACCESS_KEY, batches_show, {"wait"}},
    {"PUT", "/v1/blobs", ACCESS_KEY, blobs_store, {NULL}},
    {"GET", "/v1/queues", ACCESS_KEY, queues_show, {NULL}},
    {"GET", "/v1/queues/{id}", ACCESS_KEY, queues_show, {NULL}},
    {"POST", "/v1/queues/{id}/pause", ACCESS_KEY, queues_pause, {NULL}},
    {"POST", "/v1/queues/{id}/resume", ACCESS_KEY, queues_resume, {NULL}},
    {"GET", "/v1/workers", ACCESS_KEY, workers_list, {NULL}},
    {"GET", "/healthz", ACCESS_OPEN, health_live, {NULL}},
    {"GET", "/readyz", ACCESS_OPEN, health_ready, {NULL}},
};

/* Leaves what the pattern captures in the call. */
static bool matches(const char *pattern, const char *path, struct call *call)
{
    g_clear_pointer(&call->id, g_free);
    g_clear_pointer(&call->path, g_free);
    while (*pattern && *path) {
        if (g_str_equal(pattern, "{path}")) {
            call->path = g_uri_unescape_string(path, NULL);
            return call->path != NULL;
        }
        if (g_str_has_prefix(pattern, "{id}")) {
            const char *end = strchrnul(path, '/');
            call->id = g_uri_unescape_segment(path, end, NULL);
            if (!call->id) {
                return false;
            }
            pattern += strlen("{id}");
            path = end;
        } else if (*pattern++ != *path++) {
            return false;
        }
    }
    return !*pattern && !*path;
}

/* Adds to `allowed` the methods of routes that only differ in that. */
static const struct route *find_route(struct call *call, GString *allowed)
{
    const char *method = http_request_method(call->request);
    method = g_str_equal(method, "HEAD") ? "GET" : method;
    for (const struct route *route = routes; route < routes + ARRAY_LENGTH(routes); route++) {
        if (!matches(route->pattern, http_request_path(call->request), call)) {
            continue;
        }
        if (g_str_equal(route->method, method)) {
            return route;
        }
        g_string_append_printf(allowed, "%s%s", allowed->len ? ", " : "", route->method);
    }
    return NULL;
}

static bool authorize(struct call *call, struct error *err)
{
    static const char scheme[] = "Bearer ";
    const char *header = http_request_header(call->request, "Authorization");
    if (!header || g_ascii_strncasecmp(header, scheme, strlen(scheme)) != 0) {
        return error_set(err, ERROR_UNAUTHORIZED, "send the header \"Authorization: Bearer KEY\"");
    }
    const char *given = header + strlen(scheme);
    const char *key = call->services->settings->api_key;
    if (!digest_equal(digest_of(given, strlen(given)), digest_of(key, strlen(key)))) {
        return error_set(err, ERROR_UNAUTHORIZED, "the key is wrong");
    }
    call->project = DEFAULT_PROJECT;
    return true;
}

static bool check_request(const struct route *route, struct call *call, struct error *err)
{
    size_t count = 0;
    const struct http_pair *pairs = http_request_parameters(call->request, &count);
    for (size_t i = 0; i < count; i++) {
        if (g_strv_contains(route->parameters, pairs[i].name)) {
            continue;
        }
        if (route->parameters[0]) {
            field_suggest("unknown parameter", pairs[i].name, route->parameters, err);
        } else {
            error_record(err, ERROR_INVALID, "this route takes no parameters");
        }
        error_record_field(err, "%s", pairs[i].name);
        return document_name_field(err);
    }
    if (call->id && !text_rule_check(&job_id_rule, call->id, strlen(call->id), err)) {
        err->kind = ERROR_NOT_FOUND;
        return false;
    }
    return !call->services->is_stopping ||
           error_set(err, ERROR_UNAVAILABLE, "this dispatcher is stopping");
}

void routes_handle(struct http_request *request, void *services)
{
    struct call *call = call_new(services, request);
    g_autoptr(GString) allowed = g_string_new(NULL);
    const struct route *route = find_route(call, allowed);
    struct error err;
    if (!route && allowed->len > 0) {
        http_request_add_header(request, "Allow", allowed->str);
        error_record(&err, ERROR_INVALID, "this route takes %s", allowed->str);
        call_refuse(call, 405, "method_not_allowed", &err);
    } else if (!route) {
        error_record(&err, ERROR_NOT_FOUND, "there is no route %s", http_request_path(request));
        call_fail(call, &err);
    } else if ((route->access != ACCESS_OPEN && !authorize(call, &err)) ||
               !check_request(route, call, &err)) {
        call_fail(call, &err);
    } else {
        route->handler(call);
    }
}
