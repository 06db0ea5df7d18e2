#include "worker/monitor.h"

#include <string.h>

#include "lib/metrics/scrape.h"

/* Whoever reaches the port must not use up the descriptors that jobs need. */
#define MAX_CONNECTIONS 128
#define MAX_HEADER_BYTES (8 * KIB)
#define IDLE_MS (10 * SECOND_MS)

static void reply(struct http_request *request, unsigned status, json_t *document)
{
    g_autofree char *text = json_dumps(document, JSON_COMPACT);
    g_autofree char *line = g_strconcat(text, "\n", NULL);
    json_decref(document);
    http_request_reply(request, status, "application/json", line, strlen(line));
}

static void refuse(struct http_request *request, unsigned status, enum error_kind kind,
                   const char *message)
{
    g_autofree char *text = g_utf8_make_valid(message, -1);
    reply(request, status,
          json_pack("{s{ss ss sn}}", "error", "code", error_code(kind), "message", text, "field"));
}

static void send_metrics(const struct monitor *monitor, struct http_request *request)
{
    if (!scrape_is_allowed(monitor->settings, http_request_header(request, "Authorization"))) {
        http_request_add_header(request, "WWW-Authenticate", "Bearer");
        refuse(request, 401, ERROR_UNAUTHORIZED,
               "send the setting metrics_key in the header \"Authorization: Bearer KEY\"");
        return;
    }
    g_autoptr(GString) text = scrape_text();
    http_request_reply(request, 200, METRICS_MEDIA_TYPE, text->str, text->len);
}

static void handle(struct http_request *request, void *context)
{
    const struct monitor *monitor = context;
    const char *path = http_request_path(request);
    bool asks_if_ready = g_str_equal(path, "/readyz");
    struct error err;
    if (g_str_equal(path, "/metrics")) {
        send_metrics(monitor, request);
    } else if (!asks_if_ready && !g_str_equal(path, "/healthz")) {
        refuse(request, 404, ERROR_NOT_FOUND, "a worker has only /healthz, /readyz and /metrics");
    } else if (asks_if_ready && !readiness_judge(monitor->readiness,
                                                 http_request_parameter(request, "ignore"), &err)) {
        refuse(request, err.kind == ERROR_UNAVAILABLE ? 503 : 400, err.kind, err.message);
    } else {
        reply(request, 200, json_pack("{ss}", "status", "ok"));
    }
}

bool monitor_listen(struct monitor *monitor, struct event_base *base, struct error *err)
{
    struct http_server_options options = {monitor->settings->worker.listen,
                                          MAX_CONNECTIONS,
                                          MAX_HEADER_BYTES,
                                          IDLE_MS,
                                          handle,
                                          .context = monitor};
    monitor->server = http_server_new(base, &options, err);
    return monitor->server || error_wrap(err, "worker.listen");
}
