/* /healthz and /readyz */
#include "dispatcher/api/routes.h"

void health_live(struct call *call)
{
    call_reply(call, json_pack("{ss}", "status", "ok"));
}

static void on_catalog_read(void *context, const struct catalog_entry *entry,
                            const struct error *err)
{
    (void)entry;
    if (err) {
        call_fail(context,
                  &(struct error){ERROR_UNAVAILABLE,
                                  .message = "Redis is being refilled from the object store"});
    } else {
        health_live(context);
    }
}

static void on_probed(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct error err;
    if (failure) {
        /* Whoever asks has shown no key, and the details name Redis's address. */
        error_record(&err, ERROR_UNAVAILABLE, "Redis does not answer");
    } else if (!state_probe_has_workers(reply)) {
        error_record(
            &err, ERROR_UNAVAILABLE,
            "no worker has joined Redis yet, or it was emptied; if so, run `mayfly recover`");
    } else if (state_probe_keeps_jobs(reply, &((struct call *)context)->services->settings->redis,
                                      &err)) {
        catalog_read(((struct call *)context)->services->catalog,
                     catalog_project_name(DEFAULT_PROJECT), on_catalog_read, context);
        return;
    }
    err.kind = ERROR_UNAVAILABLE;
    call_fail(context, &err);
}

void health_ready(struct call *call)
{
    state_probe(call->services->state, on_probed, call);
}
