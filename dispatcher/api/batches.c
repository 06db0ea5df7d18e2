/* PUT /v1/batches/{id} and GET /v1/batches */
#include "state/batches.h"

#include "dispatcher/api/routes.h"

#define CHANGE_MAX_BYTES (16 * KIB)

static void on_changed(void *context, const struct redis_reply *reply, const struct error *failure)
{
    (void)reply;
    if (failure) {
        call_fail(context, failure);
    } else {
        batches_show(context);
    }
}

static void on_change_body(struct call *call, json_t *document)
{
    struct batch_change change = {0};
    struct error err;
    if (batch_change_read(document, &change, &err)) {
        state_batch_set(call->services->state, call->project, call->id, &change, on_changed, call);
    } else {
        call_fail_at_field(call, err);
    }
}

void batches_change(struct call *call)
{
    call_read_json(call, CHANGE_MAX_BYTES, on_change_body);
}

static void on_bookmarks(void *context, const struct redis_reply *reply,
                         const struct error *failure)
{
    if (failure) {
        call_fail(context, failure);
    } else {
        call_reply(context, json_pack("{so}", "batches", state_bookmarks_read(reply)));
    }
}

void batches_find(struct call *call)
{
    const char *source = http_request_parameter(call->request, "source") ?: "";
    state_bookmarks(call->services->state, call->project, source, on_bookmarks, call);
}
