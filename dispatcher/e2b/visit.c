#include "dispatcher/e2b/visit.h"

#include "dispatcher/api/sandboxes.h"
#include "dispatcher/e2b/envd.h"
#include "dispatcher/live/reach.h"
#include "dispatcher/previews/previews.h"
#include "lib/base/clock.h"

/* Clients insist on one, and make no use of it. */
#define CLIENT_ID "mayfly"

const char *e2b_state_name(enum live_state state)
{
    static const char *const names[LIVE_ENDED + 1] = {[LIVE_STARTING] = "running",
                                                      [LIVE_RUNNING] = "running",
                                                      [LIVE_PAUSING] = "paused",
                                                      [LIVE_PAUSED] = "paused"};
    return names[state];
}

json_t *e2b_describe(const struct live_record *record, const struct live_order *order)
{
    const struct limits *limits = &order->job.limits;
    bool is_paused = record->state == LIVE_PAUSED;
    json_t *shown = json_pack(
        "{ss ss ss ss ss ss ss* ss ss}", "sandboxID", record->id, "templateID", order->job.template,
        "alias", order->job.template, "clientID", CLIENT_ID, "envdVersion", ENVD_VERSION, "state",
        e2b_state_name(record->state), "pauseMode", is_paused ? "filesystem" : NULL, "startedAt",
        clock_format(record->started_ms ?: record->created_ms).text, "endAt",
        clock_format(is_paused ? record->stopped_ms : record->expires_ms).text);
    json_object_update_new(
        shown, json_pack("{sI sI sI so sb so s{ss sb} sn sn}", "cpuCount",
                         (json_int_t)e2b_cores(limits->cpu_millis), "memoryMB",
                         (json_int_t)(limits->memory_bytes / MIB), "diskSizeMB",
                         (json_int_t)(limits->disk_bytes / MIB), "metadata",
                         json_incref(order->metadata) ?: json_object(), "allowInternetAccess",
                         order->job.network.mode == NETWORK_INTERNET, "network",
                         e2b_network_describe(order), "lifecycle", "onTimeout",
                         order->on_expiry == EXPIRY_PAUSE ? "pause" : "kill", "autoResume",
                         order->wakes, "pausedRetentionSeconds", "expiresAt"));
    return shown;
}

json_t *e2b_hand_over(const struct call *call, const char *id, const struct live_order *order)
{
    const struct settings *settings = call->services->settings;
    g_auto(GStrv) tokens = envd_tokens(settings, id);
    g_autofree char *traffic_token = previews_lasting_token(settings, id);
    g_autofree char *domain = previews_domain(call);
    return json_pack("{ss ss ss ss ss ss ss}", "sandboxID", id, "templateID", order->job.template,
                     "clientID", CLIENT_ID, "envdVersion", ENVD_VERSION, "envdAccessToken",
                     tokens[0], "trafficAccessToken", traffic_token, "domain", domain);
}

json_t *e2b_describe_snapshot(const json_t *template)
{
    json_t *name = json_object_get(template, "name");
    return json_pack("{sO s[O]}", "snapshotID", name, "names", name);
}

void e2b_fail(struct call *call, const struct error *err)
{
    struct error told = *err;
    told.kind = live_is_absent(err) ? ERROR_NOT_FOUND : err->kind;
    call_fail(call, &told);
}

void visit_clear(void *work)
{
    struct visit *visit = work;
    json_decref(visit->request);
    json_decref(visit->answer);
    live_order_drop(&visit->order);
}

static bool take_record(struct call *call, const struct live_record *record, struct error *err)
{
    struct visit *visit = call->work;
    if (!e2b_state_name(record->state)) {
        return error_set(err, ERROR_NOT_FOUND, "the sandbox %s has ended", record->id);
    }
    visit->state = record->state;
    visit->order = live_order_parse(record->order, err);
    visit->answer = visit->order ? e2b_describe(record, visit->order) : NULL;
    return visit->order && (!visit->request || call_may_order(call, visit->order, err));
}

static void on_record(void *context, const struct live_record *record, const struct error *failure)
{
    struct call *call = context;
    struct error err;
    if (!failure && take_record(call, record, &err)) {
        ((struct visit *)call->work)->step(call);
    } else {
        call_fail(call, failure ?: &err);
    }
}

static void on_request(struct call *call, json_t *request)
{
    struct visit *visit = call->work;
    struct error err;
    visit->request = json_incref(request);
    if (!visit->table || table_read(visit->table, request, TYPING_STRICT, visit, &err)) {
        live_find(sandbox_name(call), on_record, call);
    } else {
        call_fail_at_field(call, err);
    }
}

void visit_start(struct call *call, const struct table *table, call_step *step)
{
    struct visit *visit = call_start_work(call, sizeof *visit, visit_clear);
    *visit = (struct visit){.table = table, .step = step};
    if (call->route->scope == SCOPE_READ) {
        live_find(sandbox_name(call), on_record, call);
    } else {
        call_read_optional_json(call, LIVE_ORDER_MAX_BYTES, on_request);
    }
}
