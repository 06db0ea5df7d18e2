#include "dispatcher/api/routes.h"

#include <string.h>

#include "dispatcher/api/access.h"
#include "dispatcher/api/commands.h"
#include "dispatcher/e2b/control.h"
#include "dispatcher/e2b/routes.h"
#include "dispatcher/previews/previews.h"
#include "lib/digest/digest.h"
#include "schemas/job.h"

static const struct route routes[] = {
    {"POST", "/v1/jobs", SCOPE_SUBMIT, jobs_submit, .parameters = {"wait"}},
    {"GET", "/v1/jobs", SCOPE_READ, jobs_list,
     .parameters = {"state", "queue", "batch", "label", "limit", "cursor"}},
    {"POST", "/v1/jobs/batch", SCOPE_SUBMIT, .handler = batches_submit},
    {"GET", "/v1/batches", SCOPE_SUBMIT, batches_find, .parameters = {"source"}},
    {"PUT", "/v1/batches/{id}", SCOPE_SUBMIT, .handler = batches_change},
    {"POST", "/v1/jobs/cancel", SCOPE_SUBMIT, jobs_cancel,
     .parameters = {"state", "queue", "batch", "label", "cursor"}},
    {"POST", "/v1/jobs/retry", SCOPE_SUBMIT, jobs_retry,
     .parameters = {"state", "queue", "batch", "label", "cursor"}},
    {"POST", "/v1/jobs/{id}/cancel", SCOPE_SUBMIT, jobs_cancel, .parameters = {"wait"}},
    {"POST", "/v1/jobs/{id}/retry", SCOPE_SUBMIT, jobs_retry, .parameters = {"wait"}},
    {"GET", "/v1/jobs/{id}/attempts", SCOPE_READ, .handler = jobs_attempts},
    {"GET", "/v1/jobs/{id}", SCOPE_READ, jobs_show, .parameters = {"wait"}},
    {"GET", "/v1/jobs/{id}/logs", SCOPE_READ, logs_send,
     .parameters = {"stream", "lane", "follow", "offset", "attempt"}},
    {"GET", "/v1/jobs/{id}/outputs", SCOPE_READ, .handler = outputs_send},
    {"GET", "/v1/jobs/{id}/outputs/{path}", SCOPE_READ, .handler = outputs_send},
    {"POST", "/v1/jobs/{id}/links", SCOPE_READ, .handler = links_create},
    {"GET", "/v1/links/{id}", SCOPE_OPEN, links_send, .parameters = {"token"}},
    {"GET", "/v1/links/{id}/{path}", SCOPE_OPEN, links_send, .parameters = {"token"}},
    {"GET", "/v1/events", SCOPE_READ, events_send, .parameters = {"after"}},
    {"GET", "/v1/webhooks", SCOPE_READ, webhooks_list,
     .parameters = {"subject", "state", "limit", "cursor"}},
    {"GET", "/v1/webhooks/secret", SCOPE_ADMIN, .handler = webhooks_show_secret},
    {"PUT", "/v1/webhooks/secret", SCOPE_ADMIN, .handler = webhooks_set_secret},
    {"GET", "/v1/batches/{id}", SCOPE_READ, batches_show, .parameters = {"wait"}},
    {"POST", "/v1/pipelines", SCOPE_SUBMIT, pipelines_submit, .parameters = {"wait", "jobs"}},
    {"GET", "/v1/pipelines", SCOPE_READ, pipelines_list,
     .parameters = {"state", "label", "limit", "cursor"}},
    {"GET", "/v1/pipelines/{id}", SCOPE_READ, pipelines_show, .parameters = {"wait", "jobs"}},
    {"POST", "/v1/pipelines/{id}/cancel", SCOPE_SUBMIT, pipelines_cancel,
     .parameters = {"wait", "jobs"}},
    {"POST", "/v1/pipelines/{id}/retry", SCOPE_SUBMIT, pipelines_retry,
     .parameters = {"wait", "jobs"}},
    {"PUT", "/v1/blobs", SCOPE_SUBMIT, .handler = blobs_store},
    {"GET", "/v1/queues", SCOPE_READ, .handler = queues_show},
    {"GET", "/v1/queues/{id}", SCOPE_READ, .handler = queues_show},
    {"POST", "/v1/queues/{id}/pause", SCOPE_ADMIN, .handler = queues_pause},
    {"POST", "/v1/queues/{id}/resume", SCOPE_ADMIN, .handler = queues_resume},
    {"GET", "/v1/workers", SCOPE_OPERATOR, .handler = workers_list},
    {"GET", "/v1/projects", SCOPE_READ, projects_list, .parameters = {"cursor"}},
    {"POST", "/v1/projects", SCOPE_OPERATOR, .handler = projects_store},
    {"GET", "/v1/projects/{id}", SCOPE_READ, .handler = projects_show},
    {"PUT", "/v1/projects/{id}", SCOPE_OPERATOR, .handler = projects_store},
    {"DELETE", "/v1/projects/{id}", SCOPE_OPERATOR, .handler = projects_delete},
    {"GET", "/v1/keys", SCOPE_ADMIN, entries_list, {"cursor"}, CATALOG_KEY},
    {"POST", "/v1/keys", SCOPE_ADMIN, keys_create, .kind = CATALOG_KEY},
    {"GET", "/v1/keys/{id}", SCOPE_ADMIN, entries_show, .kind = CATALOG_KEY},
    {"DELETE", "/v1/keys/{id}", SCOPE_ADMIN, entries_delete, .kind = CATALOG_KEY},
    {"GET", "/v1/secrets", SCOPE_ADMIN, entries_list, {"cursor"}, CATALOG_SECRET},
    {"POST", "/v1/secrets", SCOPE_ADMIN, secrets_store, .kind = CATALOG_SECRET},
    {"GET", "/v1/secrets/{id}", SCOPE_ADMIN, entries_show, .kind = CATALOG_SECRET},
    {"PUT", "/v1/secrets/{id}", SCOPE_ADMIN, secrets_store, .kind = CATALOG_SECRET},
    {"DELETE", "/v1/secrets/{id}", SCOPE_ADMIN, entries_delete, .kind = CATALOG_SECRET},
    {"GET", "/v1/templates", SCOPE_READ, templates_list, {"cursor"}, CATALOG_TEMPLATE},
    {"POST", "/v1/templates", SCOPE_ADMIN, templates_make, .kind = CATALOG_TEMPLATE},
    {"GET", "/v1/templates/{id}", SCOPE_READ, templates_show, .kind = CATALOG_TEMPLATE},
    {"DELETE", "/v1/templates/{id}", SCOPE_ADMIN, templates_delete, .kind = CATALOG_TEMPLATE},
    {"GET", "/v1/schedules", SCOPE_READ, schedules_show, .parameters = {"cursor"}},
    {"POST", "/v1/schedules", SCOPE_SUBMIT, schedules_store, .kind = CATALOG_SCHEDULE},
    {"GET", "/v1/schedules/{id}", SCOPE_READ, .handler = schedules_show},
    {"PUT", "/v1/schedules/{id}", SCOPE_SUBMIT, schedules_store, .kind = CATALOG_SCHEDULE},
    {"DELETE", "/v1/schedules/{id}", SCOPE_SUBMIT, entries_delete, .kind = CATALOG_SCHEDULE},
    {"POST", "/v1/schedules/{id}/pause", SCOPE_SUBMIT, schedules_pause, .kind = CATALOG_SCHEDULE},
    {"POST", "/v1/schedules/{id}/resume", SCOPE_SUBMIT, schedules_pause, .kind = CATALOG_SCHEDULE},
    {"POST",
     "/v1/schedules/{id}/run",
     SCOPE_SUBMIT,
     schedules_run,
     {"at", "wait"},
     CATALOG_SCHEDULE},
    {"POST", "/v1/sandboxes", SCOPE_SUBMIT, .handler = sandboxes_create},
    {"GET", "/v1/sandboxes", SCOPE_READ, sandboxes_list,
     .parameters = {"state", "past", "label", "limit", "cursor"}},
    {"GET", "/v1/sandboxes/{id}", SCOPE_READ, .handler = sandboxes_show},
    {"DELETE", "/v1/sandboxes/{id}", SCOPE_SUBMIT, .handler = sandboxes_kill},
    {"POST", "/v1/sandboxes/{id}/extend", SCOPE_SUBMIT, .handler = sandboxes_extend},
    {"POST", "/v1/sandboxes/{id}/pause", SCOPE_SUBMIT, .handler = sandboxes_pause},
    {"POST", "/v1/sandboxes/{id}/resume", SCOPE_SUBMIT, .handler = sandboxes_resume},
    {"POST", "/v1/sandboxes/{id}/snapshots", SCOPE_SUBMIT, .handler = sandboxes_snapshot},
    {"PUT", "/v1/sandboxes/{id}/network", SCOPE_SUBMIT, .handler = sandboxes_set_network},
    {"GET", "/v1/sandboxes/{id}/usage", SCOPE_READ, .handler = sandboxes_usage},
    {"GET", "/v1/sandboxes/{id}/files", SCOPE_SUBMIT, sandbox_files_read,
     .parameters = {"path", "user"}},
    {"PUT", "/v1/sandboxes/{id}/files", SCOPE_SUBMIT, sandbox_files_write,
     .parameters = {"path", "user", "mode"}},
    {"DELETE", "/v1/sandboxes/{id}/files", SCOPE_SUBMIT, sandbox_files_remove,
     .parameters = {"path", "user"}},
    {"GET", "/v1/sandboxes/{id}/entries", SCOPE_SUBMIT, sandbox_files_list,
     .parameters = {"path", "user", "depth"}},
    {"POST", "/v1/sandboxes/{id}/folders", SCOPE_SUBMIT, sandbox_files_make_folder,
     .parameters = {"path", "user"}},
    {"POST", "/v1/sandboxes/{id}/move", SCOPE_SUBMIT, sandbox_files_move,
     .parameters = {"path", "user", "to"}},
    {"GET", "/v1/sandboxes/{id}/archive", SCOPE_SUBMIT, sandbox_files_pack,
     .parameters = {"path", "user"}},
    {"PUT", "/v1/sandboxes/{id}/archive", SCOPE_SUBMIT, sandbox_files_unpack,
     .parameters = {"path", "user"}},
    {"GET", "/v1/sandboxes/{id}/watch", SCOPE_SUBMIT, sandbox_files_watch,
     .parameters = {"path", "user", "recursive"}},
    {"POST", "/v1/sandboxes/{id}/commands", SCOPE_SUBMIT, commands_start,
     .parameters = {"wait", "follow"}},
    {"GET", "/v1/sandboxes/{id}/commands", SCOPE_READ, .handler = commands_index},
    {"GET", "/v1/sandboxes/{id}/commands/{part}", SCOPE_READ, commands_show,
     .parameters = {"wait"}},
    {"GET", "/v1/sandboxes/{id}/commands/{part}/output", SCOPE_READ, commands_output,
     .parameters = {"follow", "from"}},
    {"POST", "/v1/sandboxes/{id}/commands/{part}/input", SCOPE_SUBMIT, commands_feed,
     .parameters = {"close"}},
    {"POST", "/v1/sandboxes/{id}/commands/{part}/signal", SCOPE_SUBMIT,
     .handler = commands_send_signal},
    {"POST", "/v1/sandboxes/{id}/commands/{part}/resize", SCOPE_SUBMIT,
     .handler = commands_set_size},
    {"POST", "/v1/sandboxes/{id}/previews", SCOPE_SUBMIT, .handler = previews_link},
    {"GET", "/healthz", SCOPE_OPEN, .handler = health_live},
    {"GET", "/readyz", SCOPE_OPEN, .handler = health_ready},
    {0},
};

static void refuse(struct call *call, const char *code, const struct error *err)
{
    call_reply(call, json_pack("{s{ss ss ss?}}", "error", "code", code, "message", err->message,
                               "field", *err->field ? err->field : NULL));
}

static const struct dialect native_dialect = {routes, "Authorization", access_check, refuse};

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

/* Adds to `allowed` the methods of routes that only differ in that. */
static const struct route *find_route(struct call *call, const struct route *table,
                                      GString *allowed)
{
    const char *method = http_request_method(call->request);
    method = g_str_equal(method, "HEAD") ? "GET" : method;
    for (const struct route *route = table; route->method; route++) {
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
    if (call->id && !text_rule_check(&job_ref_rule, call->id, strlen(call->id), err)) {
        err->kind = ERROR_NOT_FOUND;
        return false;
    }
    if (call->services->is_stopping) {
        return error_set(err, ERROR_UNAVAILABLE, "this dispatcher is stopping");
    }
    return call_read_wait(call, err);
}

static void on_authorized(struct call *call)
{
    struct error err;
    if (check_request(call->route, call, &err)) {
        call->route->handler(call);
    } else {
        call_fail(call, &err);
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
    const struct route *route = NULL;
    for (const struct dialect *const *each = dialects; *each && !route; each++) {
        route = find_route(call, (*each)->routes, allowed);
        call->dialect = route ? *each : call->dialect;
    }
    struct error err;
    if (!route && allowed->len > 0) {
        http_request_add_header(request, "Allow", allowed->str);
        error_record(&err, ERROR_INVALID, "this route takes %s", allowed->str);
        call_refuse(call, 405, "method_not_allowed", &err);
    } else if (!route) {
        error_record(&err, ERROR_NOT_FOUND, "there is no route %s", http_request_path(request));
        call_fail(call, &err);
    } else {
        call->route = route;
        call->dialect->admit(call, route->scope, on_authorized);
    }
}

json_t *routes_describe(void)
{
    json_t *list = json_array();
    for (const struct dialect *const *each = dialects; *each; each++) {
        for (const struct route *route = (*each)->routes; route->method; route++) {
            json_array_append_new(list, json_pack("{ss ss ss ss}", "method", route->method, "path",
                                                  route->pattern, "scope", scope_name(route->scope),
                                                  "header", (*each)->header));
        }
    }
    return list;
}
