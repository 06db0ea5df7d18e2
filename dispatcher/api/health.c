/* /healthz, /readyz and /metrics */
#include "dispatcher/api/routes.h"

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
