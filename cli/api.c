#include "cli/api.h"

#include <string.h>

#include "cli/member.h"
#include "config/pem.h"
#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "schemas/names.h"
#include "schemas/trace.h"

#define REPLY_MAX_BYTES (128 * MIB)
#define REPLY_SILENCE_MS (2 * MINUTE_MS)

#define OUTAGE_MS MINUTE_MS
#define FIRST_CONTACT_MS 500
#define SHORTEST_PAUSE_MS 50
#define LONGEST_PAUSE_MS (2 * SECOND_MS)

struct api {
    char *url;
    char *authorization; /* the whole header */
    char *project;       /* likewise, or NULL */
    char *ca;            /* NULL: the system's authorities */
    struct http_client *client;
    const atomic_bool *is_called_off; /* or NULL */
    bool has_answered;
};

static bool read_ca(const char *url, char **ca, struct error *err)
{
    const char *path = g_getenv("MAYFLY_CA_FILE");
    if (!path || !*path) {
        return true;
    }
    /* Whoever set it expects the key to travel under TLS. */
    if (!g_str_has_prefix(url, "https://")) {
        return error_set(err, ERROR_INVALID,
                         "MAYFLY_CA_FILE needs an https:// address in MAYFLY_URL");
    }
    *ca = pem_read_certificates(path, err);
    return *ca || error_wrap(err, "MAYFLY_CA_FILE");
}

static struct api *api_open(const char *url, const char *key, struct error *err)
{
    if (!g_str_has_prefix(url, "http://") && !g_str_has_prefix(url, "https://")) {
        error_record(err, ERROR_INVALID, "MAYFLY_URL must start with http:// or https://");
        return NULL;
    }
    if (!key || !*key) {
        error_record(err, ERROR_UNAUTHORIZED, "set MAYFLY_API_KEY to a key of %s", url);
        return NULL;
    }
    if (strpbrk(url, " \r\n") || strpbrk(key, " \r\n")) {
        error_record(err, ERROR_INVALID, "MAYFLY_URL or MAYFLY_API_KEY has a space or a line end");
        return NULL;
    }
    const char *project = g_getenv("MAYFLY_PROJECT") ?: "";
    if (*project && !text_rule_check(&project_name_rule, project, strlen(project), err)) {
        return NULL;
    }
    char *ca = NULL;
    if (!read_ca(url, &ca, err)) {
        return NULL;
    }
    struct api *api = g_new0(struct api, 1);
    api->ca = ca;
    api->project = *project ? g_strconcat(PROJECT_HEADER ": ", project, NULL) : NULL;
    api->url = g_strndup(url, strlen(url) - (g_str_has_suffix(url, "/") ? 1 : 0));
    api->authorization = g_strconcat("Authorization: Bearer ", key, NULL);
    api->client = http_client_new();
    return api;
}

struct api *api_new(struct error *err)
{
    const char *url = g_getenv("MAYFLY_URL");
    const char *key = g_getenv("MAYFLY_API_KEY");
    /* The file's key goes only to the file's server. */
    if (url && *url) {
        return api_open(url, key, err);
    }
    g_autofree char *text = NULL;
    g_autoptr(GError) cause = NULL;
    g_file_get_contents(API_DEFAULT_CLIENT_ENV, &text, NULL, &cause);
    g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", -1);
    url = g_environ_getenv(lines, "MAYFLY_URL");
    if (!url) {
        error_record(err, ERROR_NOT_FOUND, "no server: set MAYFLY_URL and MAYFLY_API_KEY, or %s",
                     g_error_matches(cause, G_FILE_ERROR, G_FILE_ERROR_ACCES)
                         ? "take the key of this machine's with "
                           "`sudo chown $USER " API_DEFAULT_CLIENT_ENV "`"
                         : "start one here with `sudo mayfly serve`");
        return NULL;
    }
    return api_open(url, key && *key ? key : g_environ_getenv(lines, "MAYFLY_API_KEY"), err);
}

struct api *api_copy(const struct api *api)
{
    struct api *copy = g_memdup2(api, sizeof *api);
    copy->url = g_strdup(api->url);
    copy->authorization = g_strdup(api->authorization);
    copy->ca = g_strdup(api->ca);
    copy->project = g_strdup(api->project);
    copy->is_called_off = NULL;
    copy->client = http_client_new();
    return copy;
}

void api_heed(struct api *api, const atomic_bool *is_called_off)
{
    api->is_called_off = is_called_off;
}

bool api_is_called_off(const struct api *api)
{
    return api->is_called_off && *api->is_called_off;
}

void api_free(struct api *api)
{
    if (api) {
        http_client_free(api->client);
        g_free(api->authorization);
        g_free(api->ca);
        g_free(api->project);
        g_free(api->url);
        g_free(api);
    }
}

void api_drop(struct api **api)
{
    g_clear_pointer(api, api_free);
}

void api_reply_clear(struct api_reply *reply)
{
    g_bytes_unref(reply->text);
    json_decref(reply->json);
    *reply = (struct api_reply){0};
}

static json_t *parse_without_result(GBytes *body)
{
    size_t size;
    const char *start = g_bytes_get_data(body, &size) ?: "";
    g_autoptr(GString) text = g_string_new_len(start, (gssize)size);
    struct span result;
    if (member_find_text(body, "result", &result)) {
        g_string_erase(text, result.start - start, result.end - result.start);
        g_string_insert(text, result.start - start, "null");
    }
    /* A list of attempts has results further in, whose numbers may not fit an integer. */
    return json_loadb(text->str, text->len, JSON_ALLOW_NUL, NULL)
               ?: json_loadb(text->str, text->len, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
}

bool api_read_reply(struct api *api, struct api_reply *reply, struct error *err)
{
    api_reply_clear(reply);
    reply->text = http_client_read_all(api->client, REPLY_MAX_BYTES, err);
    if (!reply->text) {
        return false;
    }
    reply->json = parse_without_result(reply->text);
    return json_is_object(reply->json) ||
           error_set(err, ERROR_SYSTEM, "%s did not answer with JSON; is it a mayfly server?",
                     api->url);
}

/* By status, not by the body's code, since a proxy may be the one that answers. */
static enum error_kind kind_of(unsigned status)
{
    static const struct {
        unsigned status;
        enum error_kind kind;
    } kinds[] = {
        {400, ERROR_INVALID},     {401, ERROR_UNAUTHORIZED}, {403, ERROR_FORBIDDEN},
        {404, ERROR_NOT_FOUND},   {409, ERROR_CONFLICT},     {413, ERROR_TOO_LARGE},
        {429, ERROR_OVER_QUOTA},  {502, ERROR_UNAVAILABLE},  {503, ERROR_UNAVAILABLE},
        {504, ERROR_UNAVAILABLE},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (kinds[i].status == status) {
            return kinds[i].kind;
        }
    }
    return ERROR_SYSTEM;
}

static void read_refusal(struct api *api, struct error *err)
{
    unsigned status = http_client_status(api->client);
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    api_read_reply(api, &reply, err);
    const json_t *refusal = json_object_get(reply.json, "error");
    if (*member_text(refusal, "message")) {
        error_record(err, kind_of(status), "%s%s", member_text(refusal, "message"),
                     status == 401 ? "; check MAYFLY_API_KEY" : "");
        g_strlcpy(err->field, member_text(refusal, "field"), sizeof err->field);
    } else {
        /* A stranger's 404 does not mean that a job is missing. */
        error_record(err, status == 404 ? ERROR_SYSTEM : kind_of(status),
                     "%s answered with HTTP status %u; check MAYFLY_URL", api->url, status);
    }
}

struct http_client *api_start(struct api *api, const struct http_call *call, struct error *err)
{
    g_autofree char *trace = trace_read(g_getenv("TRACEPARENT"), g_getenv("TRACESTATE"));
    g_auto(GStrv) tracing = trace_headers(trace);
    g_autoptr(GPtrArray) headers = g_ptr_array_new();
    g_ptr_array_add(headers, api->authorization);
    for (char **header = tracing; *header; header++) {
        g_ptr_array_add(headers, *header);
    }
    if (api->project) {
        g_ptr_array_add(headers, api->project);
    }
    for (const char *const *header = call->headers; header && *header; header++) {
        g_ptr_array_add(headers, (char *)*header);
    }
    g_ptr_array_add(headers, NULL);
    g_autofree char *url = g_strconcat(api->url, call->url, NULL);
    struct http_call whole = *call;
    whole.url = url;
    whole.ca = api->ca;
    whole.is_interrupted = api->is_called_off;
    whole.headers = (const char *const *)headers->pdata;
    if (!http_client_start(api->client, &whole, err)) {
        if (err->kind == ERROR_UNAVAILABLE) {
            error_record_context(err, "cannot reach %s", api->url);
        } else if (err->kind == ERROR_UNAUTHORIZED) {
            error_record_context(err,
                                 "the certificate of %s must be signed by MAYFLY_CA_FILE, and name "
                                 "the host in MAYFLY_URL",
                                 api->url);
        }
        return NULL;
    }
    api->has_answered = true;
    if (http_client_status(api->client) >= 300) {
        read_refusal(api, err);
        return NULL;
    }
    return api->client;
}

bool api_call(struct api *api, const char *method, const char *path, const json_t *body,
              struct api_reply *reply, struct error *err)
{
    AUTO_FREE char *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
    return api_call_with_text(api, method, path, text, reply, err);
}

bool api_call_with_text(struct api *api, const char *method, const char *path, const char *text,
                        struct api_reply *reply, struct error *err)
{
    static const char *const json_headers[] = {"Content-Type: application/json", NULL};
    struct http_call call = {
        .method = method,
        .url = path,
        .headers = text ? json_headers : NULL,
        .body = text,
        .body_size = text ? (int64_t)strlen(text) : 0,
        .silence_ms = REPLY_SILENCE_MS,
    };
    return api_start(api, &call, err) && api_read_reply(api, reply, err);
}

bool api_call_patiently(struct api *api, const char *method, const char *path, const json_t *body,
                        struct api_reply *reply, struct error *err)
{
    struct api_outage outage = {0};
    while (!api_call(api, method, path, body, reply, err)) {
        if (!api_retry(api, &outage, err)) {
            return false;
        }
    }
    return true;
}

bool api_retry(struct api *api, struct api_outage *outage, const struct error *err)
{
    outage->since_ms = outage->since_ms ?: clock_boot_ms();
    int64_t patience_ms = api->has_answered ? OUTAGE_MS : FIRST_CONTACT_MS;
    bool may_pass = err->kind == ERROR_UNAVAILABLE || err->kind == ERROR_OVER_QUOTA;
    if (!may_pass || api_is_called_off(api) || clock_boot_ms() - outage->since_ms >= patience_ms) {
        return false;
    }
    outage->pause_ms = CLAMP(outage->pause_ms * 2, SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS);
    /* Jitter keeps the clients of a restarted server from coming back in step. */
    g_usleep((gulong)(outage->pause_ms * g_random_int_range(500, 1000)));
    return true;
}
