/* Who may see a preview: anyone with a token or its cookie, and everyone if the sandbox is public.
 */
#include <inttypes.h>
#include <string.h>

#include "dispatcher/e2b/routes.h"
#include "dispatcher/live/lifecycle.h"
#include "dispatcher/previews/previews.h"
#include "dispatcher/previews/proxy.h"
#include "dispatcher/previews/token.h"
#include "lib/base/clock.h"

struct visit {
    struct preview preview;
    struct error refusal; /* to give, unless the sandbox turns out to be public */
};

static bool header_is(const struct call *call, const char *name, const char *value)
{
    return g_strcmp0(http_request_header(call->request, name), value) == 0;
}

static bool is_get(const struct call *call)
{
    return g_str_equal(http_request_method(call->request), "GET");
}

/* `token` may be NULL. */
static bool opens(struct call *call, const char *token)
{
    struct visit *visit = call->work;
    return token && token_check(call->services->settings, &visit->preview, token, &visit->refusal);
}

static bool is_in_foreign_frame(const struct call *call)
{
    return header_is(call, "Sec-Fetch-Dest", "iframe") &&
           header_is(call, "Sec-Fetch-Site", "cross-site");
}

static void give_cookie(struct call *call, const char *token)
{
    const struct settings *settings = call->services->settings;
    g_autoptr(GString) cookie = g_string_new("");
    g_string_printf(cookie, "%s=%s; Path=/; HttpOnly", token_cookie(settings), token);
    if (token_expiry_ms(token) > 0) {
        g_string_append_printf(cookie, "; Max-Age=%" PRId64,
                               (token_expiry_ms(token) - clock_wall_ms()) / SECOND_MS + 1);
    }
    if (is_in_foreign_frame(call)) {
        /* It then works inside the site that framed the link, and nowhere else. */
        g_string_append(cookie, "; SameSite=None; Secure; Partitioned");
    } else {
        bool is_secure = g_str_equal(preview_scheme(settings), "https");
        g_string_append(cookie, is_secure ? "; SameSite=Lax; Secure" : "; SameSite=Lax");
    }
    http_request_add_header(call->request, "Set-Cookie", cookie->str);
}

/* A browser is sent on to the address without the token, which the page could otherwise read. */
static void follow_link(struct call *call, const char *token)
{
    give_cookie(call, token);
    if (!is_get(call) || !strstr(http_request_header(call->request, "Accept") ?: "", "text/html")) {
        proxy_start(call, &((struct visit *)call->work)->preview, APPROACH_OPEN);
        return;
    }
    /* With its host, since a path that begins with two slashes would name another. */
    g_autofree char *target = headers_target(call->request);
    g_autofree char *location = g_strconcat("//", http_request_header(call->request, "Host"),
                                            *target == '/' ? target : "/", NULL);
    http_request_add_header(call->request, "Location", location);
    call->status = 303;
    call_reply_bytes(call, NULL, NULL, 0);
}

/*
 * To a browser the previews of one domain are one site, so SameSite does not keep them apart. The
 * cookie counts only for the preview's own pages, and for going to one of them.
 */
static bool cookie_counts(const struct call *call)
{
    if (http_request_header(call->request, "Sec-Fetch-Site")) {
        bool is_arrival =
            header_is(call, "Sec-Fetch-Dest", "document") || is_in_foreign_frame(call);
        return header_is(call, "Sec-Fetch-Site", "same-origin") ||
               header_is(call, "Sec-Fetch-Site", "none") || (is_get(call) && is_arrival);
    }
    const char *origin = http_request_header(call->request, "Origin");
    g_autofree char *own = g_strconcat("://", http_request_header(call->request, "Host"), NULL);
    return !origin || g_str_has_suffix(origin, own);
}

static bool has_good_cookie(struct call *call)
{
    g_autofree char *start = g_strconcat(token_cookie(call->services->settings), "=", NULL);
    g_autofree char *cookies = g_strdup(http_request_header(call->request, "Cookie"));
    /* Over plain HTTP, another preview's script can put one of the same name in front. */
    for (char *rest = cookies; rest;) {
        const char *cookie = g_strstrip(strsep(&rest, ";"));
        if (g_str_has_prefix(cookie, start) && opens(call, cookie + strlen(start))) {
            return cookie_counts(call) ||
                   error_set(&((struct visit *)call->work)->refusal, ERROR_FORBIDDEN,
                             "another origin's page may not use this preview's cookie");
        }
    }
    return false;
}

static void on_record(void *context, const struct live_record *record, const struct error *err)
{
    struct call *call = context;
    struct visit *visit = call->work;
    if (err || record->state == LIVE_ENDED || record->state == LIVE_LOST) {
        proxy_fail(call, err ?: &proxy_no_sandbox);
    } else if (preview_is_public(&visit->preview, record)) {
        proxy_start(call, &visit->preview, APPROACH_OPEN);
    } else {
        call_fail(call, &visit->refusal);
    }
}

bool previews_take(struct call *call)
{
    struct preview preview;
    if (!preview_from_host(call, &preview)) {
        return false;
    }
    call->dialect = &e2b_dialect;
    struct visit *visit = call_start_work(call, sizeof *visit, NULL);
    visit->preview = preview;
    error_record(&visit->refusal, ERROR_FORBIDDEN, "this preview is private: open its signed link");
    const char *linked = http_request_parameter(call->request, TOKEN_PARAMETER);
    if (preview.port == 0) {
        proxy_fail(call, &proxy_no_sandbox);
    } else if (opens(call, linked)) {
        follow_link(call, linked);
    } else if (opens(call, http_request_header(call->request, TOKEN_HEADER)) ||
               opens(call, http_request_header(call->request, TOKEN_E2B_HEADER))) {
        proxy_start(call, &preview, APPROACH_OPEN);
    } else if (has_good_cookie(call)) {
        proxy_start(call, &preview, APPROACH_COOKIE);
    } else {
        live_find((struct live_name){call->services, NULL, preview.id}, on_record, call);
    }
    return true;
}
