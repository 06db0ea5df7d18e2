#include "worker/runtimes/e2b/service.h"

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/id.h"
#include "lib/http/envelope.h"

#define REPLY_MAX_BYTES (256 * KIB)
#define PAUSE_MAX_S 60
#define PATIENCE_MS (30 * SECOND_MS)

/* A renewal that hangs must leave time for another within the lease. */
#define RENEWAL_PATIENCE_MS (5 * SECOND_MS)

/* A stream that has missed two of the keep-alives that it was asked for is broken. */
#define KEEPALIVE_HEADER "Keepalive-Ping-Interval: 50"
#define STREAM_SILENCE_MS (110 * SECOND_MS)

#define JSON_HEADER "Content-Type: application/json"
#define CONNECT_HEADER "Connect-Protocol-Version: 1"
#define AS_ROOT_HEADER "Authorization: Basic cm9vdDo="

static const struct text_rule id_rule = {sizeof((struct rental){0}.id) - 1, "A-Za-z0-9",
                                         "A-Za-z0-9_-", .shape = "an id", .secret = true};
static const struct text_rule token_rule = {sizeof((struct rental){0}.token) - 1, "!-~", "!-~",
                                            .shape = "a token", .secret = true};

struct request {
    const char *purpose; /* for errors */
    bool is_for_envd;    /* the daemon in the sandbox; or else the control plane */
    const char *method, *path;
    const char *headers[5];
    const void *body;
    size_t size;
    int64_t patience_ms; /* 0 for PATIENCE_MS */
};

static GStrv list_headers(const struct rental *rental, const struct request *request)
{
    g_autoptr(GStrvBuilder) headers = g_strv_builder_new();
    g_strv_builder_addv(headers, (const char **)request->headers);
    g_strv_builder_add(headers, "User-Agent: mayfly");
    g_autofree char *id = g_strconcat("E2b-Sandbox-Id: ", rental->id, NULL);
    g_autofree char *token = g_strconcat("X-Access-Token: ", rental->token, NULL);
    g_autofree char *key = g_strconcat("X-API-KEY: ", rental->settings->key, NULL);
    if (request->is_for_envd) {
        g_strv_builder_add_many(headers, id, "E2b-Sandbox-Port: 49983", token, NULL);
    } else {
        g_strv_builder_add(headers, key);
    }
    return g_strv_builder_end(headers);
}

/* NULL if it is too large, or not JSON. A parser's complaint would quote it. */
static json_t *read_reply(struct caller *caller)
{
    struct error ignored;
    g_autoptr(GBytes) body = http_client_read_all(caller->client, REPLY_MAX_BYTES, &ignored);
    return body ? document_from_json(g_bytes_get_data(body, NULL), g_bytes_get_size(body), &ignored)
                : NULL;
}

static bool explain_status(struct caller *caller, const struct request *request, struct error *err)
{
    const struct rental *rental = caller->rental;
    json_auto_t *reply = read_reply(caller);
    g_autoptr(GString) words = g_string_new(json_string_value(json_object_get(reply, "message")));
    g_string_replace(words, rental->settings->key, "***", 0);
    if (*rental->token) {
        g_string_replace(words, rental->token, "***", 0);
    }
    g_autofree char *printable = g_strescape(words->str, "\"");
    bool is_wrong_key = caller->status == 401 && !request->is_for_envd;
    return error_set(err, is_wrong_key ? ERROR_UNAUTHORIZED : ERROR_UNAVAILABLE,
                     "%s: the service answers %u%s%.200s%s", request->purpose, caller->status,
                     *printable ? ", " : "", printable,
                     is_wrong_key ? "; mend worker.e2b.key" : "");
}

/* Succeeds on a 2xx, whose body is still to be read. */
static bool send_request(struct caller *caller, const struct request *request, struct error *err)
{
    const struct e2b_settings *settings = caller->rental->settings;
    const char *base = request->is_for_envd ? settings->sandbox_url : settings->url;
    int length = (int)strlen(base) - g_str_has_suffix(base, "/");
    g_autofree char *url = g_strdup_printf("%.*s%s", length, base, request->path);
    g_auto(GStrv) headers = list_headers(caller->rental, request);
    struct http_call call = {request->method,
                             url,
                             (const char *const *)headers,
                             request->body,
                             .body_size = (int64_t)request->size,
                             .is_interrupted = caller->is_interrupted,
                             .silence_ms = STREAM_SILENCE_MS,
                             .until_ms = clock_boot_ms() + (request->patience_ms ?: PATIENCE_MS)};
    caller->status = 0;
    caller->pause_ms = 0;
    if (!http_client_start(caller->client, &call, err)) {
        err->kind = ERROR_UNAVAILABLE;
        return error_wrap(err, "%s, at worker.e2b.%s", request->purpose,
                          request->is_for_envd ? "sandbox_url" : "url");
    }
    caller->status = http_client_status(caller->client);
    int64_t pause_s =
        g_ascii_strtoll(http_client_header(caller->client, "Retry-After") ?: "", NULL, 10);
    caller->pause_ms = CLAMP(pause_s, 0, PAUSE_MAX_S) * SECOND_MS;
    return caller->status / 100 == 2 || explain_status(caller, request, err);
}

/* Consumes `message`, which may be NULL. Gives the reply, or JSON's null for one that is no JSON.
 */
static json_t *exchange(struct caller *caller, struct request request, json_t *message,
                        struct error *err)
{
    g_autofree char *text = message ? json_dumps(message, JSON_COMPACT) : NULL;
    json_decref(message);
    if (text) {
        request.body = text;
        request.size = strlen(text);
    }
    return send_request(caller, &request, err) ? read_reply(caller) ?: json_null() : NULL;
}

static bool tell(struct caller *caller, struct request request, json_t *message, struct error *err)
{
    json_auto_t *reply = exchange(caller, request, message, err);
    return reply != NULL;
}

/* These go into URLs and headers. */
static bool copy_text(const json_t *reply, const char *name, const struct text_rule *rule,
                      char *copy, struct error *err)
{
    const json_t *text = json_object_get(reply, name);
    if (!json_is_string(text) ||
        !text_rule_check(rule, json_string_value(text), json_string_length(text), err)) {
        return error_set(err, ERROR_UNAVAILABLE, "create a sandbox: the reply has no sound %s",
                         name);
    }
    g_strlcpy(copy, json_string_value(text), rule->longest + 1);
    return true;
}

static json_t *count_if_given(int64_t count)
{
    return count > 0 ? json_integer(count) : NULL;
}

bool service_create(struct caller *caller, const struct rental_terms *order, int64_t seconds,
                    struct error *err)
{
    struct rental *rental = caller->rental;
    /* libcurl sends a request again if a connection that it has kept turns out to be dead. */
    g_autofree char *once = g_strconcat("Idempotency-Key: ", id_new_secret().text, NULL);
    json_auto_t *reply = exchange(
        caller,
        (struct request){"create a sandbox", false, "POST", "/v2/sandboxes",
                         .headers = {JSON_HEADER, once}},
        json_pack("{ss sI so* so* sb sb s{sb} s{ss} s{}}", "templateID", rental->settings->template,
                  "timeout", (json_int_t)seconds, "cpuCount", count_if_given(order->cores),
                  "memoryMB", count_if_given(order->memory_mib), "autoPause", false,
                  "allow_internet_access", order->has_internet, "network", "allowPublicTraffic",
                  false, "metadata", "mayfly", "job", "envVars"),
        err);
    return reply && copy_text(reply, "sandboxID", &id_rule, rental->id, err) &&
           copy_text(reply, "envdAccessToken", &token_rule, rental->token, err);
}

static bool read_size(const json_t *reply, const char *name, int64_t *size, struct error *err)
{
    *size = json_integer_value(json_object_get(reply, name));
    return (*size > 0 && *size <= INT32_MAX) ||
           error_set(err, ERROR_UNAVAILABLE, "look at the sandbox: the reply has no sound %s",
                     name);
}

bool service_describe(struct caller *caller, struct rental_terms *terms, struct error *err)
{
    g_autofree char *path = g_strconcat("/sandboxes/", caller->rental->id, NULL);
    json_auto_t *reply = exchange(
        caller, (struct request){"look at the sandbox", false, "GET", .path = path}, NULL, err);
    /* A service that says nothing of it is not known to have shut the sandbox in. */
    terms->has_internet = !json_is_false(json_object_get(reply, "allowInternetAccess"));
    return reply && read_size(reply, "cpuCount", &terms->cores, err) &&
           read_size(reply, "memoryMB", &terms->memory_mib, err) &&
           read_size(reply, "diskSizeMB", &terms->disk_mib, err);
}

bool service_set_timeout(struct caller *caller, int64_t seconds, struct error *err)
{
    g_autofree char *path = g_strconcat("/sandboxes/", caller->rental->id, "/timeout", NULL);
    struct request request = {"extend the sandbox",
                              false,
                              "POST",
                              path,
                              .headers = {JSON_HEADER},
                              .patience_ms = RENEWAL_PATIENCE_MS};
    return tell(caller, request, json_pack("{sI}", "timeout", (json_int_t)seconds), err);
}

bool service_delete(struct caller *caller, struct error *err)
{
    g_autofree char *path = g_strconcat("/sandboxes/", caller->rental->id, NULL);
    struct request request = {"delete the sandbox", false, "DELETE", .path = path};
    return tell(caller, request, NULL, err) || caller->status == 404;
}

/* As a form, which every version of envd takes. */
bool service_upload(struct caller *caller, const char *path, GBytes *content, struct error *err)
{
    struct id boundary = id_new_secret();
    g_autoptr(GString) form = g_string_new(NULL);
    g_string_printf(form,
                    "--%s\r\nContent-Disposition: form-data; name=\"file\"; filename=\"%s\"\r\n"
                    "Content-Type: application/octet-stream\r\n\r\n",
                    boundary.text, path);
    g_string_append_len(form, g_bytes_get_data(content, NULL), (gssize)g_bytes_get_size(content));
    g_string_append_printf(form, "\r\n--%s--\r\n", boundary.text);
    g_autofree char *type =
        g_strconcat("Content-Type: multipart/form-data; boundary=", boundary.text, NULL);
    g_autofree char *escaped = g_uri_escape_string(path, NULL, false);
    g_autofree char *target = g_strconcat("/files?username=root&path=", escaped, NULL);
    struct request request = {"upload mayfly-init", true, "POST", target, {type}, form->str,
                              .size = form->len};
    return tell(caller, request, NULL, err);
}

/* With no Connect-Timeout-Ms, which would kill the process. */
bool service_start(struct caller *caller, const char *script, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer body = {0};
    envelope_put(&body, ENVELOPE_MESSAGE,
                 json_pack("{s{ss s[ss]} sb}", "process", "cmd", "/bin/sh", "args", "-c", script,
                           "stdin", true));
    struct request request = {"start mayfly-init",
                              true,
                              "POST",
                              "/process.Process/Start",
                              {"Content-Type: application/connect+json", CONNECT_HEADER,
                               AS_ROOT_HEADER, KEEPALIVE_HEADER},
                              buffer_bytes(&body),
                              .size = buffer_size(&body)};
    return send_request(caller, &request, err);
}

bool service_send_input(struct caller *caller, int64_t pid, const void *data, size_t size,
                        struct error *err)
{
    g_autofree char *text = g_base64_encode(data, size);
    struct request request = {"write to mayfly-init", true, "POST", "/process.Process/SendInput",
                              .headers = {JSON_HEADER, CONNECT_HEADER}};
    return tell(caller, request,
                json_pack("{s{sI} s{so}}", "process", "pid", (json_int_t)pid, "input", "stdin",
                          json_string_nocheck(text)),
                err);
}
