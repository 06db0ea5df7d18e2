#include "dispatcher/previews/headers.h"

#include <inttypes.h>
#include <string.h>

#include "dispatcher/api/access.h"
#include "dispatcher/previews/token.h"

#define RESOURCE_POLICY "Cross-Origin-Resource-Policy"
#define NAMED_HOPS_MAX 16

/* These are about one connection, and each side has its own. */
static const char *const hop_headers[] = {
    "Connection",          "Content-Length",   "Keep-Alive", "Proxy-Authenticate",
    "Proxy-Authorization", "Proxy-Connection", "TE",         "Trailer",
    "Transfer-Encoding",   "Upgrade",          NULL,
};

/* The dispatcher answers these, or writes them afresh. */
static const char *const spent_headers[] = {
    "Expect",       "Host",           "X-Forwarded-Host", "X-Forwarded-Proto", TOKEN_HEADER,
    PROJECT_HEADER, TOKEN_E2B_HEADER, "E2b-Sandbox-Id",   "E2b-Sandbox-Port",  NULL,
};

/* mayfly's credentials come in these, and so do applications' own. */
static const char *const credential_headers[] = {"Authorization", "X-API-KEY", "X-Access-Token",
                                                 NULL};

/* With these a reply would reach other hosts of the domain, or steer a proxy that is in front. */
static const char *const overreaching_headers[] = {
    "Alt-Svc", "Clear-Site-Data", "X-Accel-Redirect", "X-Sendfile", NULL,
};

static bool is_named(const char *name, const char *wanted)
{
    return g_ascii_strcasecmp(name, wanted) == 0;
}

static bool is_among(const char *name, const char *const *names)
{
    while (*names && !is_named(name, *names)) {
        names++;
    }
    return *names != NULL;
}

/* The further headers that a Connection header, which may be NULL, keeps to its connection. */
static GStrv split_hops(const char *connection)
{
    GStrv names = g_strsplit(connection ?: "", ",", NAMED_HOPS_MAX);
    for (GStrv name = names; *name; name++) {
        g_strstrip(*name);
    }
    return names;
}

static bool is_hop(const char *name, GStrv named)
{
    return is_among(name, hop_headers) || is_among(name, (const char *const *)named);
}

/* Whether "NAME=VALUE", or a bare "NAME", has this name. */
static bool item_is(const char *item, const char *name)
{
    g_autofree char *own = g_strndup(item, strcspn(item, "="));
    return is_named(g_strstrip(own), name);
}

/* A list of such items without those of this name, and otherwise as it was. To be freed. */
static char *without_item(const char *list, const char *separator, const char *name)
{
    g_autofree char *copy = g_strdup(list);
    GString *kept = g_string_new("");
    const char *before = "";
    for (char *rest = copy; rest;) {
        const char *item = strsep(&rest, separator);
        if (!item_is(item, name)) {
            g_string_append(g_string_append(kept, before), item);
            before = separator;
        }
    }
    return g_string_free(kept, FALSE);
}

/* Going in. */

char *headers_target(const struct http_request *request)
{
    const char *target = http_request_target(request);
    if (!http_request_parameter(request, TOKEN_PARAMETER)) {
        return g_strdup(target);
    }
    g_autofree char *query = without_item(strchr(target, '?') + 1, "&", TOKEN_PARAMETER);
    return g_strconcat(http_request_path(request), *query ? "?" : "", query, NULL);
}

bool headers_ask_for_websocket(const struct http_request *request, enum approach approach)
{
    return approach != APPROACH_API && g_str_equal(http_request_method(request), "GET") &&
           http_request_length(request) == 0 &&
           is_named(http_request_header(request, "Upgrade") ?: "", "websocket");
}

static bool holds_credential(const struct settings *settings, const char *value)
{
    const char *space = strrchr(value, ' ');
    g_autofree char *key = key_from_e2b(space ? space + 1 : value);
    return access_is_key(settings, key) ||
           g_regex_match_simple("^[a-z0-9]+\\.[0-9a-f]{64}$", key, G_REGEX_RAW, 0); /* envd's */
}

/* What the server may see of a header's value, to be freed; or NULL. */
static char *value_for_server(const struct settings *settings, enum approach approach,
                              struct http_pair header)
{
    if (is_among(header.name, spent_headers) ||
        (is_among(header.name, credential_headers) && holds_credential(settings, header.value)) ||
        (is_named(header.name, "Referer") && strstr(header.value, TOKEN_PARAMETER "="))) {
        return NULL;
    }
    if (!is_named(header.name, "Cookie")) {
        return g_strdup(header.value);
    }
    g_autofree char *cookies = without_item(header.value, ";", token_cookie(settings));
    return approach != APPROACH_API && *g_strchug(cookies) ? g_steal_pointer(&cookies) : NULL;
}

static bool check_request(const struct http_request *request, struct error *err)
{
    const char *method = http_request_method(request);
    const char *target = http_request_target(request);
    bool is_good = http_is_token(method) && !g_str_equal(method, "CONNECT") && *target == '/';
    for (const char *next = target; *next; next++) {
        is_good &= *next != ' ' && !g_ascii_iscntrl(*next);
    }
    size_t count = 0;
    const struct http_pair *headers = http_request_headers(request, &count);
    for (size_t i = 0; i < count; i++) {
        is_good &= http_is_header(headers[i]);
    }
    return is_good ||
           error_set(err, ERROR_INVALID, "the request's method, path or a header is malformed");
}

static void append_framing(GString *head, const struct http_request *request,
                           enum approach approach)
{
    if (http_request_length(request) == HTTP_LENGTH_UNKNOWN) {
        g_string_append(head, "Transfer-Encoding: chunked\r\n");
    } else if (http_request_header(request, "Content-Length")) {
        g_string_append_printf(head, "Content-Length: %" PRId64 "\r\n",
                               http_request_length(request));
    }
    g_string_append(head, headers_ask_for_websocket(request, approach)
                              ? "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
                              : "Connection: close\r\n\r\n");
}

char *headers_for_server(const struct call *call, enum approach approach, struct error *err)
{
    const struct settings *settings = call->services->settings;
    const struct http_request *request = call->request;
    if (!check_request(request, err)) {
        return NULL;
    }
    g_autofree char *target = headers_target(request);
    const char *host = http_request_header(request, "Host") ?: "localhost";
    GString *head = g_string_new("");
    g_string_printf(head, "%s %s HTTP/1.1\r\n", http_request_method(request), target);
    g_string_append_printf(head, "Host: %s\r\nX-Forwarded-Host: %s\r\nX-Forwarded-Proto: %s\r\n",
                           host, host, preview_scheme(settings));

    g_auto(GStrv) hops = split_hops(http_request_header(request, "Connection"));
    size_t count = 0;
    const struct http_pair *headers = http_request_headers(request, &count);
    for (size_t i = 0; i < count; i++) {
        g_autofree char *value = value_for_server(settings, approach, headers[i]);
        if (value && !is_hop(headers[i].name, hops)) {
            g_string_append_printf(head, "%s: %s\r\n", headers[i].name, value);
        }
    }
    append_framing(head, request, approach);
    return g_string_free(head, FALSE);
}

/* Coming out. */

static const char *reply_header(const struct http_reply *reply, const char *name)
{
    for (guint i = 0; i < reply->headers->len; i++) {
        struct http_pair header = g_array_index(reply->headers, struct http_pair, i);
        if (is_named(header.name, name)) {
            return header.value;
        }
    }
    return NULL;
}

static void add_harmless(struct http_request *request, const struct http_reply *reply)
{
    const char *type = reply_header(reply, "Content-Type") ?: "";
    const char *encoding = reply_header(reply, "Content-Encoding");
    http_request_add_header(request, "Content-Type",
                            g_str_has_prefix(type, "application/json")
                                ? "application/json"
                                : "application/octet-stream");
    if (encoding) {
        http_request_add_header(request, "Content-Encoding", encoding);
    }
    http_request_add_header(request, "Content-Disposition", "attachment");
    http_request_add_header(request, "Content-Security-Policy", "sandbox; default-src 'none'");
    http_request_add_header(request, "X-Content-Type-Options", "nosniff");
    http_request_add_header(request, "Cache-Control", "no-store");
}

/* Without a Domain it is this preview's alone. */
static void add_cookie(struct call *call, const char *cookie)
{
    if (item_is(cookie, token_cookie(call->services->settings))) {
        return;
    }
    size_t length = strcspn(cookie, ";");
    g_autofree char *attributes = without_item(cookie + length, ";", "Domain");
    g_autofree char *value = g_strdup_printf("%.*s%s", (int)length, cookie, attributes);
    http_request_add_header(call->request, "Set-Cookie", value);
}

void headers_for_client(struct call *call, enum approach approach, const struct http_reply *reply)
{
    if (approach == APPROACH_API) {
        add_harmless(call->request, reply);
        return;
    }
    if (approach == APPROACH_COOKIE) {
        /* Another page cannot then take it as a script or a picture, even from the cache. */
        http_request_add_header(call->request, RESOURCE_POLICY, "same-origin");
    }
    g_auto(GStrv) hops = split_hops(reply_header(reply, "Connection"));
    for (guint i = 0; i < reply->headers->len; i++) {
        struct http_pair header = g_array_index(reply->headers, struct http_pair, i);
        bool is_overruled = approach == APPROACH_COOKIE && is_named(header.name, RESOURCE_POLICY);
        if (is_named(header.name, "Set-Cookie")) {
            add_cookie(call, header.value);
        } else if (!is_overruled && !is_hop(header.name, hops) &&
                   !is_among(header.name, overreaching_headers)) {
            http_request_add_header(call->request, header.name, header.value);
        }
    }
}
