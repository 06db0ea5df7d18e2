/* /healthz, /readyz and /metrics */
#include "dispatcher/api/routes.h"
#include "lib/metrics/scrape.h"
#include "state/fleet_metrics.h"

void health_live(struct call *call)
{
    call_reply(call, json_pack("{ss}", "status", "ok"));
}

void health_ready(struct call *call)
{
    struct error err;
    if (readiness_judge(call->services->readiness, http_request_parameter(call->request, "ignore"),
                        &err)) {
        health_live(call);
    } else {
        /* Not call_fail(), which would log each probe. */
        call_refuse(call, call_status_of(&err), error_code(err.kind), &err);
    }
}

static void on_fleet_read(void *context, struct metrics_page *page)
{
    struct call *call = context;
    g_autoptr(GString) text = scrape_text();
    metrics_put(page, METRIC_OPEN_REQUESTS, call->services->open_calls);
    metrics_page_end(page, text);
    call_reply_bytes(call, METRICS_MEDIA_TYPE, text->str, text->len);
}

void health_metrics(struct call *call)
{
    struct services *services = call->services;
    fleet_metrics_read(services->base, services->state, services->settings->metrics_schedules,
                       on_fleet_read, call);
}
