/* /v1/queues and /v1/workers */
#include <string.h>

#include "dispatcher/api/routes.h"
#include "state/objects.h"
#include "state/steering.h"

static void on_queues(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct call *call = context;
    json_auto_t *queues = overview_queues(reply);
    if (!failure && !call->id) {
        call_reply(call, json_pack("{sO}", "queues", queues));
        return;
    }
    for (size_t i = 0; i < json_array_size(queues); i++) {
        json_t *queue = json_array_get(queues, i);
        if (g_strcmp0(json_string_value(json_object_get(queue, "name")), call->id) == 0) {
            call_reply(call, json_incref(queue));
            return;
        }
    }
    struct error err;
    error_record(&err, ERROR_NOT_FOUND, "there is no queue \"%s\"", call->id ?: "");
    call_fail(call, failure ?: &err);
}

void queues_show(struct call *call)
{
    state_overview(call->services->state, call->project, on_queues, call);
}

static void on_workers(void *context, const struct redis_reply *reply, const struct error *failure)
{
    if (failure) {
        call_fail(context, failure);
    } else {
        call_reply(context, json_pack("{so}", "workers", overview_workers(reply)));
    }
}

void workers_list(struct call *call)
{
    state_overview(call->services->state, call->project, on_workers, call);
}

struct pausing {
    bool pauses, is_stored;
    struct error err;
};

/* Recovery reads this. */
static void store_pause(void *context)
{
    struct call *call = context;
    struct pausing *pausing = call->work;
    struct blob_store *store = call->services->store;
    g_autofree char *key = paused_key(call->project, call->id);
    pausing->is_stored = pausing->pauses ? blob_put(store, key, "", 0, &pausing->err)
                                         : blob_delete(store, key, &pausing->err);
}

static void on_pause_stored(void *context)
{
    struct call *call = context;
    struct pausing *pausing = call->work;
    if (pausing->is_stored) {
        queues_show(call);
    } else {
        call_fail(call, &pausing->err);
    }
}

static void on_paused(void *context, const struct redis_reply *refusal, const struct error *failure)
{
    struct call *call = context;
    struct error err;
    error_record(&err, ERROR_INVALID, "%s", redis_text(refusal));
    if (failure || redis_size(refusal) > 0) {
        call_fail(call, failure ?: &err);
    } else {
        pool_run(call->services->pool, store_pause, on_pause_stored, call);
    }
}

static void set_paused(struct call *call, bool pauses)
{
    struct pausing *pausing = call_start_work(call, sizeof *pausing, NULL);
    pausing->pauses = pauses;
    if (text_rule_check(&queue_name_rule, call->id, strlen(call->id), &pausing->err)) {
        state_pause(call->services->state, call->project, call->id, pauses, on_paused, call);
    } else {
        call_fail(call, &pausing->err);
    }
}

void queues_pause(struct call *call)
{
    set_paused(call, true);
}

void queues_resume(struct call *call)
{
    set_paused(call, false);
}
