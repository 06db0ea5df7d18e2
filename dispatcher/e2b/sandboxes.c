/* /sandboxes: the life of one sandbox. */
#include <string.h>

#include "dispatcher/api/sandboxes.h"
#include "dispatcher/e2b/control.h"
#include "dispatcher/e2b/fields.h"
#include "dispatcher/e2b/routes.h"
#include "dispatcher/e2b/visit.h"
#include "dispatcher/live/reach.h"
#include "lib/base/clock.h"

/* An Idempotency-Key can lead to a sandbox that another key has made. */
static void on_running(void *context, const struct live_record *record, const struct error *failure)
{
    struct call *call = context;
    struct error err;
    if (!failure && call_may_enter(call, record, &err)) {
        call_reply(call, e2b_hand_over(call, record->id, ((struct visit *)call->work)->order));
    } else {
        e2b_fail(call, failure ?: &err);
    }
}

static void on_changed(void *call, const struct live_record *record, const struct error *err)
{
    (void)record;
    if (err) {
        e2b_fail(call, err);
    } else {
        control_reply_empty(call);
    }
}

static bool take_idempotency_key(const struct call *call, struct live_order *order,
                                 struct error *err)
{
    static const struct text_rule rule = {256, "!-~", "!-~", .shape = "ASCII text without spaces"};
    const char *key = order->job.id = http_request_header(call->request, "Idempotency-Key");
    return !key || text_rule_check(&rule, key, strlen(key), err) ||
           error_in_field(err, "Idempotency-Key");
}

/* A template that E2B's SDK has built brings its own limits. */
static void on_template(void *context, const struct catalog_entry *entry,
                        const struct error *failure)
{
    struct call *call = context;
    struct visit *visit = call->work;
    struct error err;
    if (failure && failure->kind != ERROR_NOT_FOUND) {
        call_fail(call, failure);
        return;
    }
    json_auto_t *limits = entry ? json_deep_copy(json_object_get(entry->document, "limits")) : NULL;
    json_object_update_missing(json_object_get(visit->request, "limits"), limits);
    visit->order = live_order_read(visit->request, TYPING_STRICT, call->policy, &err);
    if (visit->order && take_idempotency_key(call, visit->order, &err)) {
        call->status = 201;
        live_create(call->services, call->project, visit->order, on_running, call);
    } else {
        call_fail_at_field(call, err);
    }
}

static void on_order(struct call *call, json_t *request)
{
    struct visit *visit = call_start_work(call, sizeof *visit, visit_clear);
    struct error err;
    visit->request = e2b_order_translate(request, call->policy, &err);
    const char *name = json_string_value(json_object_get(visit->request, "template"));
    if (!name) {
        call_fail_at_field(call, err);
    } else if (g_str_equal(name, BASE_TEMPLATE) || strchr(name, ':')) {
        on_template(call, NULL, NULL);
    } else {
        catalog_find(call->services->catalog,
                     (struct catalog_name){CATALOG_TEMPLATE, call->project, name}, on_template,
                     call);
    }
}

void e2b_create(struct call *call)
{
    call_read_json(call, LIVE_ORDER_MAX_BYTES, on_order);
}

static void on_resumed(void *context, const struct live_record *record, const struct error *err)
{
    struct call *call = context;
    if (err || call->status == 201) {
        on_running(call, record, err);
    } else {
        live_extend(sandbox_name(call), visit_lifetime_ms(call->work), true, on_running, call);
    }
}

static void connect_to(struct call *call)
{
    const struct visit *visit = call->work;
    call->status = visit->state == LIVE_RUNNING ? 200 : 201;
    live_resume(sandbox_name(call), visit_lifetime_ms(visit), on_resumed, call);
}

void e2b_connect(struct call *call)
{
    static const struct field fields[] = {
        {VISIT_TIMEOUT},
        {IGNORED("memory")},
        {UNSUPPORTED("cpuCount")},
        {UNSUPPORTED("memoryMB")},
        {0},
    };
    static const struct table table = {.fields = fields};
    visit_start(call, &table, connect_to);
}

static void show(struct call *call)
{
    call_reply(call, json_incref(((struct visit *)call->work)->answer));
}

void e2b_show(struct call *call)
{
    visit_start(call, NULL, show);
}

static void on_killed(void *call, const struct live_record *before, const struct error *err)
{
    if (!err && !e2b_state_name(before->state)) {
        call_fail(call, &(struct error){ERROR_NOT_FOUND, .message = "the sandbox had ended"});
    } else {
        on_changed(call, before, err);
    }
}

void e2b_kill(struct call *call)
{
    live_kill(sandbox_name(call), on_killed, call);
}

static void set_timeout(struct call *call)
{
    live_extend(sandbox_name(call), visit_lifetime_ms(call->work), false, on_changed, call);
}

void e2b_set_timeout(struct call *call)
{
    static const struct field fields[] = {{VISIT_TIMEOUT, .required = true}, {0}};
    static const struct table table = {.fields = fields};
    visit_start(call, &table, set_timeout);
}

static void on_paused(void *call, const struct live_record *record, const struct error *err)
{
    if (err) {
        call_fail(call, err);
    } else {
        on_changed(call, record, NULL);
    }
}

static void pause_it(struct call *call)
{
    live_pause(sandbox_name(call), on_paused, call);
}

void e2b_pause(struct call *call)
{
    static const struct field fields[] = {
        {IGNORED("memory")}, {IGNORED("requireHealthyGuest")}, {0}};
    static const struct table table = {.fields = fields};
    visit_start(call, &table, pause_it);
}

static void set_network(struct call *call)
{
    struct error err;
    json_auto_t *network =
        e2b_network_translate(((struct visit *)call->work)->request, call->policy, &err);
    if (network) {
        live_set_network(sandbox_name(call), network, on_changed, call);
    } else {
        call_fail_at_field(call, err);
    }
}

void e2b_set_network(struct call *call)
{
    visit_start(call, NULL, set_network);
}

static json_int_t number_in(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static json_t *describe_sample(const json_t *sample, const json_t *limits)
{
    json_int_t at_ms = number_in(sample, "at_ms");
    return json_pack(
        "{ss sI sI sf sI sI sI sI sI}", "timestamp", clock_format(at_ms).text, "timestampUnix",
        at_ms / SECOND_MS, "cpuCount", (json_int_t)e2b_cores(number_in(limits, "cpu_millis")),
        "cpuUsedPct", json_number_value(json_object_get(sample, "cpu_percent")), "memUsed",
        number_in(sample, "memory_bytes"), "memCache", number_in(sample, "cache_bytes"), "memTotal",
        number_in(limits, "memory_bytes"), "diskUsed", number_in(sample, "disk_bytes"), "diskTotal",
        number_in(limits, "disk_bytes"));
}

static void on_usage(void *context, json_t *usage, const struct error *failure)
{
    struct call *call = context;
    int64_t start = 0;
    int64_t end = INT64_MAX;
    struct error err;
    if (failure || !call_number(call, "start", 0, INT64_MAX, &start, &err) ||
        !call_number(call, "end", 0, INT64_MAX, &end, &err)) {
        e2b_fail(call, failure ?: &err);
        return;
    }
    const json_t *samples = json_object_get(usage, "samples");
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(samples); i++) {
        const json_t *sample = json_array_get(samples, i);
        int64_t at = number_in(sample, "at_ms") / SECOND_MS;
        if (at >= start && at <= end) {
            json_array_append_new(list, describe_sample(sample, json_object_get(usage, "limits")));
        }
    }
    call_reply(call, list);
}

static void measure(struct call *call)
{
    if (((struct visit *)call->work)->state == LIVE_RUNNING) {
        reach_ask_usage(call->services, call->project, call->id, on_usage, call);
    } else {
        on_usage(call, NULL, NULL);
    }
}

void e2b_metrics(struct call *call)
{
    visit_start(call, NULL, measure);
}
