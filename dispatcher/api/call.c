#include "dispatcher/api/call.h"

#include <inttypes.h>
#include <string.h>

#include "dispatcher/api/routes.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/loop/alarm.h"
#include "lib/metrics/metrics.h"
#include "schemas/trace.h"

#define MAX_RESERVED_BYTES (512 * MIB)

struct call *call_new(struct services *services, struct http_request *request,
                      const struct dialect *dialect)
{
    struct call *call = g_new(struct call, 1);
    *call = (struct call){.services = services,
                          .request = request,
                          .dialect = dialect,
                          .status = 200,
                          .began_us = clock_boot_us()};
    services->open_calls++;
    return call;
}

/* A preview's server may answer with any status, so with no route only the class is kept. */
static void account(const struct call *call)
{
    const struct route *route = call->route;
    char code[12];
    g_snprintf(code, sizeof code, route ? "%u" : "%uxx", route ? call->status : call->status / 100);
    metrics_add(METRIC_REQUESTS, 1, route ? route->method : "other",
                route ? route->pattern : "other", code);
    if (route && call->deadline_ms == 0 && !call->is_streaming) {
        metrics_add(METRIC_REQUEST_SECONDS, (double)(clock_boot_us() - call->began_us) / 1e6,
                    route->method, route->pattern);
    }
}

void call_free(struct call *call)
{
    account(call);
    if (call->clear_work) {
        call->clear_work(call->work);
    }
    call->services->open_calls--;
    call->services->reserved_bytes -= call->reserved_bytes;
    g_slist_free_full(call->watches, (GDestroyNotify)watch_free);
    alarm_free(call->alarm);
    project_drop(&call->policy);
    json_decref(call->grant.secrets);
    g_free(call->parsing);
    g_free(call->work);
    g_free(call->id);
    g_free(call->part);
    g_free(call->path);
    g_free(call);
}

void *call_start_work(struct call *call, size_t size, void (*clear)(void *work))
{
    call->work = g_malloc0(size);
    call->clear_work = clear;
    return call->work;
}

bool call_reserve(struct call *call, int64_t bytes, struct error *err)
{
    if (call->services->reserved_bytes + bytes > MAX_RESERVED_BYTES) {
        return error_set(err, ERROR_UNAVAILABLE, "too many transfers are under way; try again");
    }
    call->services->reserved_bytes += bytes;
    call->reserved_bytes += bytes;
    return true;
}

void call_reserve_only(struct call *call, int64_t bytes)
{
    int64_t surplus = MAX(call->reserved_bytes - bytes, 0);
    call->services->reserved_bytes -= surplus;
    call->reserved_bytes -= surplus;
}

void call_read_body(struct call *call, int64_t limit, http_read_fn *callback)
{
    int64_t length = http_request_length(call->request);
    int64_t most = length == HTTP_LENGTH_UNKNOWN ? limit : MIN(length, limit);
    struct error err;
    if (call_reserve(call, most * CALL_MEMORY_PER_BODY_BYTE, &err)) {
        http_request_read_all(call->request, (size_t)limit, callback, call);
    } else {
        call_fail(call, &err);
    }
}

static json_t *read_document(GBytes *body, struct error *err)
{
    return document_from_json(g_bytes_get_data(body, NULL) ?: "", g_bytes_get_size(body), err);
}

static void on_json_body(struct http_request *request, GBytes *body, const struct error *failure,
                         void *context)
{
    (void)request;
    struct call *call = context;
    struct error err;
    json_auto_t *document = failure ? NULL : read_document(body, &err);
    if (document) {
        call_reserve_only(call, (int64_t)g_bytes_get_size(body) * CALL_MEMORY_PER_BODY_BYTE);
        call->body_step(call, document);
    } else {
        call_fail(call, failure ?: &err);
    }
}

void call_read_json(struct call *call, int64_t limit, call_body_step *step)
{
    call->body_step = step;
    call_read_body(call, limit, on_json_body);
}

void call_read_optional_json(struct call *call, int64_t limit, call_body_step *step)
{
    if (http_request_length(call->request) == 0) {
        json_auto_t *empty = json_object();
        step(call, empty);
    } else {
        call_read_json(call, limit, step);
    }
}

struct parsing {
    call_parser *parse;
    call_step *parsed;
    GBytes *body;
    bool is_valid;
    struct error err;
};

static void parse_body(void *context)
{
    struct parsing *parsing = ((struct call *)context)->parsing;
    g_autoptr(GBytes) body = g_steal_pointer(&parsing->body);
    json_auto_t *document = read_document(body, &parsing->err);
    parsing->is_valid = document && parsing->parse(context, document, &parsing->err);
}

static void on_parsed(void *context)
{
    struct call *call = context;
    if (call->parsing->is_valid) {
        call->parsing->parsed(call);
    } else {
        call_fail_at_field(call, call->parsing->err);
    }
}

static void on_large_body(struct http_request *request, GBytes *body, const struct error *failure,
                          void *context)
{
    (void)request;
    struct call *call = context;
    if (failure) {
        call_fail(call, failure);
    } else {
        call->parsing->body = g_bytes_ref(body);
        pool_run(call->services->pool, parse_body, on_parsed, call);
    }
}

void call_parse_json(struct call *call, int64_t limit, call_parser *parse, call_step *parsed)
{
    call->parsing = g_new(struct parsing, 1);
    *call->parsing = (struct parsing){parse, .parsed = parsed};
    call_read_body(call, limit, on_large_body);
}

bool call_may_use_secrets(const struct call *call, json_t *names, struct error *err)
{
    json_auto_t *refused = call->grant.secrets ? json_copy(names) : NULL;
    for (size_t i = 0; i < json_array_size(call->grant.secrets); i++) {
        json_object_del(refused, json_string_value(json_array_get(call->grant.secrets, i)));
    }
    if (json_object_size(refused) > 0) {
        error_record(err, ERROR_FORBIDDEN, "this key may not use the secret \"%s\"",
                     json_object_iter_key(json_object_iter(refused)));
        return error_in_field(err, "secrets");
    }
    return true;
}

bool call_may_run(const struct call *call, const struct job *job, struct error *err)
{
    json_auto_t *names = call->grant.secrets ? job_secrets(job) : NULL;
    return call_may_use_secrets(call, names, err);
}

bool call_may_run_pipeline(const struct call *call, const struct pipeline *pipeline,
                           struct error *err)
{
    for (size_t i = 0; i < pipeline->step_count; i++) {
        if (!call_may_run(call, pipeline->steps[i].job, err)) {
            return error_in_field(err, "steps.%s", pipeline->steps[i].name);
        }
    }
    return true;
}

static bool blame(const char *name, struct error *err)
{
    error_record_field(err, "%s", name);
    return document_name_field(err);
}

bool call_number(const struct call *call, const char *name, int64_t min, int64_t max,
                 int64_t *value, struct error *err)
{
    const char *text = http_request_parameter(call->request, name);
    if (text && !g_ascii_string_to_signed(text, 10, min, max, value, NULL)) {
        error_record(err, ERROR_INVALID, "must be a whole number from %" PRId64 " to %" PRId64, min,
                     max);
        return blame(name, err);
    }
    return true;
}

bool call_choice(const struct call *call, const char *name, const char *const *names, int *index,
                 struct error *err)
{
    const char *text = http_request_parameter(call->request, name);
    for (int i = 0; text && names[i]; i++) {
        if (g_str_equal(text, names[i])) {
            *index = i;
            return true;
        }
    }
    return !text || field_suggest("unknown value", text, names, err) || blame(name, err);
}

bool call_may_wait(const struct call *call)
{
    return clock_boot_ms() < call->deadline_ms && !call->services->is_stopping &&
           !http_request_is_closed(call->request);
}

static void on_alarm(void *context)
{
    struct call *call = context;
    call_step *resume = call->resume;
    call->resume = NULL;
    call->has_news = false;
    resume(call);
}

static void on_news(void *context)
{
    struct call *call = context;
    call->has_news = true;
    if (call->resume) {
        alarm_set(call->alarm, 0);
    }
}

static void on_close(struct http_request *request, void *context)
{
    (void)request;
    on_news(context);
}

void call_watch(struct call *call, const char *kind)
{
    if (!call->alarm) {
        call->alarm = alarm_new(call->services->base, on_alarm, call);
        http_request_on_close(call->request, on_close, call);
    }
    g_autofree char *subject = g_strdup_printf("%s %s:%s", kind, call->project, call->id);
    call->watches =
        g_slist_prepend(call->watches, watch_new(call->services->watches, subject, on_news, call));
}

void call_sleep(struct call *call, call_step *resume)
{
    call->resume = resume;
    bool is_due = call->has_news || !call_may_wait(call);
    alarm_set(call->alarm, is_due ? 0 : MIN(call->deadline_ms - clock_boot_ms(), HOUR_MS));
}

static void add_safety_headers(struct call *call)
{
    http_request_add_header(call->request, "X-Content-Type-Options", "nosniff");
    http_request_add_header(call->request, "Cache-Control", "no-store");
}

void call_stream(struct call *call, const char *content_type, int64_t length, http_pull_fn *pull)
{
    call->is_streaming = true;
    add_safety_headers(call);
    http_request_stream(call->request, call->status, content_type, length, pull, call);
}

void call_reply_bytes(struct call *call, const char *content_type, const void *data, size_t size)
{
    add_safety_headers(call);
    http_request_reply(call->request, call->status, content_type, data, size);
    call_free(call);
}

void call_reply_text(struct call *call, GString *json)
{
    g_string_append_c(json, '\n');
    call_reply_bytes(call, "application/json", json->str, json->len);
    g_string_free(json, true);
}

void call_reply(struct call *call, json_t *document)
{
    g_autofree char *text = json_dumps(document, JSON_COMPACT | JSON_REAL_PRECISION(14));
    json_decref(document);
    call_reply_text(call, g_string_new(text));
}

static void copy_as_utf8(char *to, const char *from, size_t size)
{
    g_autofree char *valid = g_utf8_make_valid(from, -1);
    const char *end = NULL;
    g_utf8_validate(valid, (gssize)MIN(strlen(valid), size - 1), &end);
    g_strlcpy(to, valid, (size_t)(end - valid) + 1);
}

void call_refuse(struct call *call, unsigned status, const char *code, const struct error *err)
{
    struct error shown = *err;
    copy_as_utf8(shown.message, err->message, sizeof shown.message);
    copy_as_utf8(shown.field, err->field, sizeof shown.field);
    call->status = status;
    call->dialect->refuse(call, code, &shown);
}

/* An outage fails every request, and one line a second is enough to say so. */
static enum log_level level_of(const struct call *call, const struct error *err)
{
    struct services *services = call->services;
    if (err->kind == ERROR_UNAVAILABLE && !http_request_is_closed(call->request) &&
        clock_boot_ms() >= services->quiet_until_ms) {
        services->quiet_until_ms = clock_boot_ms() + SECOND_MS;
        return LOG_LEVEL_WARNING;
    }
    return err->kind == ERROR_SYSTEM ? LOG_LEVEL_ERROR : LOG_LEVEL_DEBUG;
}

unsigned call_status_of(const struct error *err)
{
    static const unsigned statuses[] = {
        [ERROR_INVALID] = 400,     [ERROR_UNAUTHORIZED] = 401, [ERROR_NOT_FOUND] = 404,
        [ERROR_CONFLICT] = 409,    [ERROR_TOO_LARGE] = 413,    [ERROR_SYSTEM] = 500,
        [ERROR_UNAVAILABLE] = 503, [ERROR_FORBIDDEN] = 403,    [ERROR_OVER_QUOTA] = 429,
    };
    return statuses[err->kind];
}

static const char *id_under(const struct call *call, const char *step)
{
    return call->route && strstr(call->route->pattern, step) ? call->id : NULL;
}

void call_fail(struct call *call, const struct error *err)
{
    g_autofree char *trace = trace_read(http_request_header(call->request, TRACEPARENT), NULL);
    struct trace_parts parts = trace_split(trace);
    struct log_fields fields = {
        .project = call->project,
        .job = id_under(call, "/jobs/batch") ? NULL : id_under(call, "/jobs"),
        .pipeline = id_under(call, "/pipelines"),
        .schedule = id_under(call, "/schedules"),
        .sandbox = id_under(call, "/sandboxes"),
        .trace_id = parts.id,
    };
    log_about(level_of(call, err), &fields, "%s %s: %s", http_request_method(call->request),
              http_request_path(call->request), err->message);
    if (call->is_streaming) {
        http_request_abort(call->request);
        call_free(call);
        return;
    }
    if (err->kind == ERROR_UNAVAILABLE || err->kind == ERROR_OVER_QUOTA) {
        http_request_add_header(call->request, "Retry-After", "1");
    } else if (err->kind == ERROR_UNAUTHORIZED) {
        http_request_add_header(call->request, "WWW-Authenticate", "Bearer");
    }
    call_refuse(call, call_status_of(err), error_code(err->kind), err);
}

void call_fail_at_field(struct call *call, struct error err)
{
    document_name_field(&err);
    call_fail(call, &err);
}

void call_end(struct call *call)
{
    http_request_end(call->request);
    call_free(call);
}
