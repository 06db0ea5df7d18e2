/* Snapshots, which are templates here, and forks, which start from one. */
#include <string.h>

#include "dispatcher/api/sandboxes.h"
#include "dispatcher/e2b/control.h"
#include "dispatcher/e2b/fields.h"
#include "dispatcher/e2b/routes.h"
#include "dispatcher/e2b/visit.h"
#include "dispatcher/shelving.h"

#define FORKS_MAX 100

static void on_snapshot(void *context, json_t *template, const struct error *err)
{
    struct call *call = context;
    if (err) {
        e2b_fail(call, err);
    } else {
        call->status = 201;
        call_reply(call, e2b_describe_snapshot(template));
    }
}

static void take_snapshot(struct call *call)
{
    sandbox_snapshot(call, ((struct visit *)call->work)->name, on_snapshot);
}

void e2b_snapshot(struct call *call)
{
    static const struct field fields[] = {
        {FIELD(text, visit, name), .rule = &entry_name_rule}, {IGNORED("memory")}, {0}};
    static const struct table table = {.fields = fields};
    visit_start(call, &table, take_snapshot);
}

/* Forks. Each succeeds or fails by itself. */

static void on_fork(void *context, const struct live_record *record, const struct error *err)
{
    struct call *call = context;
    struct visit *visit = call->work;
    json_t *outcome =
        err ? json_pack("{s{si ss}}", "error", "code", (int)call_status_of(err), "message",
                        err->message)
            : json_pack("{so}", "sandbox", e2b_hand_over(call, record->id, visit->order));
    json_array_append_new(visit->answer, outcome);
    if ((int64_t)json_array_size(visit->answer) < visit->count &&
        !http_request_is_closed(call->request)) {
        live_create(call->services, call->project, visit->order, on_fork, call);
    } else {
        call->status = 201;
        call_reply(call, json_incref(visit->answer));
    }
}

static void on_unnamed(void *context, json_t *template, const struct error *err)
{
    (void)template;
    struct call *call = context;
    struct visit *visit = call->work;
    if (err) {
        call_fail(call, err);
        return;
    }
    json_decref(visit->answer);
    visit->answer = json_array();
    live_create(call->services, call->project, visit->order, on_fork, call);
}

/* The same order, held to the project's rules of today. Its repository is in the snapshot. */
static bool order_copy(struct call *call, struct error *err)
{
    struct visit *visit = call->work;
    json_auto_t *document = live_order_write(visit->order);
    json_object_del(document, "git");
    json_object_set_new(document, "lifetime", json_integer(MAX(visit->seconds, 1)));
    live_order_drop(&visit->order);
    visit->order = live_order_read(document, TYPING_STRICT, call->policy, err);
    return visit->order != NULL;
}

static void on_fork_snapshot(void *context, json_t *template, const struct error *err)
{
    struct call *call = context;
    if (err) {
        e2b_fail(call, err);
        return;
    }
    struct live_order *order = ((struct visit *)call->work)->order;
    call->part = g_strdup(json_string_value(json_object_get(template, "id")));
    order->job.template = call->part;
    shelving_unname(call->services, call->project,
                    json_string_value(json_object_get(template, "name")), on_unnamed, call);
}

static void fork_it(struct call *call)
{
    struct error err;
    if (order_copy(call, &err)) {
        live_snapshot(sandbox_name(call), NULL, on_fork_snapshot, call);
    } else {
        call_fail_at_field(call, err);
    }
}

void e2b_fork(struct call *call)
{
    static const struct field fields[] = {
        {VISIT_TIMEOUT},
        {FIELD(count, visit, count), .fallback = 1, .min = 1, .max = FORKS_MAX},
        {0},
    };
    static const struct table table = {.fields = fields};
    visit_start(call, &table, fork_it);
}
