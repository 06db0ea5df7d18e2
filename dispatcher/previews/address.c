#include "dispatcher/previews/address.h"

#include <string.h>

#include "dispatcher/previews/previews.h"
#include "schemas/live.h"

bool preview_from_host(const struct call *call, struct preview *preview)
{
    const char *header = http_request_header(call->request, "Host") ?: "";
    size_t digits = strspn(header, G_CSET_DIGITS);
    if (digits == 0 || header[digits] != '-') {
        return false;
    }
    g_autofree char *host = g_ascii_strdown(header, (gssize)strcspn(header, ":"));
    if (g_str_has_suffix(host, ".")) {
        host[strlen(host) - 1] = '\0';
    }
    char *rest = host;
    const char *number = strsep(&rest, "-");
    const char *id = strsep(&rest, ".");
    if (g_strcmp0(rest, call->services->settings->preview_domain) != 0) {
        return false;
    }
    guint64 port = 0;
    *preview = (struct preview){0};
    if (text_rule_check(&live_id_rule, id, strlen(id), &(struct error){0}) &&
        g_ascii_string_to_unsigned(number, 10, 1, UINT16_MAX, &port, NULL)) {
        g_strlcpy(preview->id, id, sizeof preview->id);
        preview->port = (uint16_t)port;
    }
    return true;
}

const char *preview_scheme(const struct settings *settings)
{
    if (settings->public_url) {
        return g_uri_peek_scheme(settings->public_url);
    }
    return settings->tls.cert ? "https" : "http";
}

char *previews_domain(const struct call *call)
{
    const struct settings *settings = call->services->settings;
    g_autofree char *asked = g_strconcat("//", http_request_header(call->request, "Host"), NULL);
    int port = -1;
    g_uri_split(settings->public_url ?: asked, G_URI_FLAGS_ENCODED, NULL, NULL, NULL, &port, NULL,
                NULL, NULL, NULL);
    return port > 0 ? g_strdup_printf("%s:%d", settings->preview_domain, port)
                    : g_strdup(settings->preview_domain);
}

char *preview_url(const struct call *call, const struct preview *preview)
{
    g_autofree char *domain = previews_domain(call);
    return g_strdup_printf("%s://%u-%s.%s/", preview_scheme(call->services->settings),
                           preview->port, preview->id, domain);
}
