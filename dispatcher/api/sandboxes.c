/* /v1/sandboxes: their life. Commands, files and previews have files of their own. */
#include "dispatcher/api/sandboxes.h"

#include <string.h>

#include "dispatcher/api/parameters.h"
#include "dispatcher/api/routes.h"
#include "dispatcher/live/lifecycle.h"
#include "dispatcher/live/reach.h"
#include "lib/base/cleanup.h"

#define SMALL_BODY_BYTES (128 * KIB)
#define PAGE_BYTES (8 * MIB)

struct live_name sandbox_name(const struct call *call)
{
    return (struct live_name){call->services, call->project, call->id};
}

bool call_may_order(const struct call *call, const struct live_order *order, struct error *err)
{
    json_auto_t *names = live_order_secrets(order);
    return call_may_use_secrets(call, names, err);
}

bool call_may_enter(const struct call *call, const struct live_record *record, struct error *err)
{
    if (!call->grant.secrets) {
        return true;
    }
    CLEANUP(live_order_drop) struct live_order *order = live_order_parse(record->order, err);
    return order && call_may_order(call, order, err);
}

struct entering {
    struct call *call;
    call_step *step;
};

static void on_entering(void *context, const struct live_record *record,
                        const struct error *failure)
{
    g_autofree struct entering *entering = context;
    struct error err;
    if (failure || !call_may_enter(entering->call, record, &err)) {
        call_fail(entering->call, failure ?: &err);
    } else {
        entering->step(entering->call);
    }
}

void sandbox_enter(struct call *call, call_step *step)
{
    if (call->grant.secrets) {
        live_find(sandbox_name(call), on_entering,
                  g_memdup2(&(struct entering){call, step}, sizeof(struct entering)));
    } else {
        step(call);
    }
}

static void answer(void *call, const struct live_record *record, const struct error *err)
{
    if (err) {
        call_fail(call, err);
    } else {
        call_reply(call, live_describe(record));
    }
}

static void on_order(struct call *call, json_t *body)
{
    struct error err;
    CLEANUP(live_order_drop)
    struct live_order *order = live_order_read(body, TYPING_STRICT, call->policy, &err);
    if (order && call_may_order(call, order, &err)) {
        call->status = 201;
        live_create(call->services, call->project, order, answer, call);
    } else {
        call_fail_at_field(call, err);
    }
}

void sandboxes_create(struct call *call)
{
    call_read_optional_json(call, LIVE_ORDER_MAX_BYTES, on_order);
}

void sandboxes_show(struct call *call)
{
    live_find(sandbox_name(call), answer, call);
}

static void on_killed(void *call, const struct live_record *before, const struct error *err)
{
    (void)before;
    if (err) {
        call_fail(call, err);
    } else {
        sandboxes_show(call);
    }
}

void sandboxes_kill(struct call *call)
{
    live_kill(sandbox_name(call), on_killed, call);
}

void sandboxes_pause(struct call *call)
{
    live_pause(sandbox_name(call), answer, call);
}

/* The body of a change, which is one of these. */
struct wish {
    int64_t lifetime_ms;
    const char *name;
    struct network network;
};

#define LIFETIME FIELD_AS("lifetime", duration, wish, lifetime_ms), .min = 1, .max = LIVE_LONGEST_MS
#define WISH(...)                                                               \
    {                                                                           \
        (const struct field[]){{__VA_ARGS__}, {0}}, .size = sizeof(struct wish) \
    }

const struct table extension_table =
    WISH(LIFETIME, .required = true, .help = "How long it runs from now.");
const struct table resumption_table =
    WISH(LIFETIME, .help = "How long it runs. By default, as it was ordered.");
const struct table network_change_table =
    WISH(FIELD(network, wish, network), .title = "Network", .required = true,
         .help = "What it can reach from now on.");
const struct table snapshot_order_table =
    WISH(FIELD(text, wish, name), .rule = &entry_name_rule, .help = "Made up if left out.");

static bool read_wish(struct call *call, json_t *body, struct wish *wish)
{
    struct error err;
    if (!table_read(call->route->takes->table, body, TYPING_STRICT, wish, &err)) {
        call_fail_at_field(call, err);
        return false;
    }
    return true;
}

static void on_extension(struct call *call, json_t *body)
{
    struct wish wish = {0};
    if (read_wish(call, body, &wish)) {
        live_extend(sandbox_name(call), wish.lifetime_ms, false, answer, call);
    }
}

void sandboxes_extend(struct call *call)
{
    call_read_optional_json(call, SMALL_BODY_BYTES, on_extension);
}

static void on_resumption(struct call *call, json_t *body)
{
    struct wish wish = {0};
    if (read_wish(call, body, &wish)) {
        live_resume(sandbox_name(call), wish.lifetime_ms, answer, call);
    }
}

void sandboxes_resume(struct call *call)
{
    call_read_optional_json(call, SMALL_BODY_BYTES, on_resumption);
}

static void on_network(struct call *call, json_t *body)
{
    struct wish wish = {0};
    if (read_wish(call, body, &wish)) {
        live_set_network(sandbox_name(call), json_object_get(body, "network"), answer, call);
    }
}

void sandboxes_set_network(struct call *call)
{
    call_read_optional_json(call, SMALL_BODY_BYTES, on_network);
}

static void pass_on(void *call, json_t *document, const struct error *err)
{
    if (err) {
        call_fail(call, err);
    } else {
        call_reply(call, json_incref(document));
    }
}

/* Whoever chooses a name chooses what another key's jobs run, with that key's secrets. */
void sandbox_snapshot(struct call *call, const char *name, live_snapshot_made *made)
{
    static const struct error refusal = {
        ERROR_FORBIDDEN, .field = "name",
        .message = "name: a key that is limited to some secrets cannot choose one; leave it out"};
    if (name && call->grant.secrets) {
        made(call, NULL, &refusal);
    } else {
        live_snapshot(sandbox_name(call), name, made, call);
    }
}

static void on_snapshot_order(struct call *call, json_t *body)
{
    struct wish wish = {0};
    if (read_wish(call, body, &wish)) {
        call->status = 201;
        sandbox_snapshot(call, wish.name, pass_on);
    }
}

void sandboxes_snapshot(struct call *call)
{
    call_read_optional_json(call, SMALL_BODY_BYTES, on_snapshot_order);
}

void sandboxes_usage(struct call *call)
{
    reach_ask_usage(call->services, call->project, call->id, pass_on, call);
}

/* Listing. */

struct page {
    int state; /* or -1 for any */
    json_t *labels, *sandboxes;
    int64_t room, bytes;
};

static void clear_page(void *work)
{
    json_decref(((struct page *)work)->labels);
    json_decref(((struct page *)work)->sandboxes);
}

static bool has_labels(const json_t *sandbox, const json_t *wanted)
{
    bool has_all = true;
    for (size_t i = 0; has_all && i < json_array_size(wanted); i++) {
        const json_t *pair = json_array_get(wanted, i);
        const char *name = json_string_value(json_array_get(pair, 0));
        has_all = json_equal(json_object_get(json_object_get(sandbox, "labels"), name),
                             json_array_get(pair, 1));
    }
    return has_all;
}

static bool visit(void *call, const struct live_record *record)
{
    struct page *page = ((struct call *)call)->work;
    json_auto_t *sandbox = live_describe(record);
    if ((page->state >= 0 && page->state != (int)record->state) ||
        !has_labels(sandbox, page->labels)) {
        return true;
    }
    page->bytes += (int64_t)strlen(record->order);
    return page->room-- > 0 && page->bytes <= PAGE_BYTES &&
           json_array_append(page->sandboxes, sandbox) == 0;
}

static void on_listed(void *context, const char *cursor, const struct error *err)
{
    struct call *call = context;
    if (err) {
        call_fail(call, err);
    } else {
        call_reply(call, json_pack("{sO ss?}", "sandboxes", ((struct page *)call->work)->sandboxes,
                                   "cursor", cursor));
    }
}

static bool read_labels(const struct call *call, json_t *labels, struct error *err)
{
    size_t count = 0;
    const struct http_pair *pairs = http_request_parameters(call->request, &count);
    for (const struct http_pair *pair = pairs; pair < pairs + count; pair++) {
        const char *mark = strchr(pair->value, '=');
        if (g_str_equal(pair->name, "label") &&
            (!mark || json_array_append_new(labels, json_pack("[s%s]", pair->value,
                                                              (size_t)(mark - pair->value),
                                                              mark + 1)) < 0)) {
            return error_set(err, ERROR_INVALID, "label: must be NAME=VALUE");
        }
    }
    return true;
}

void sandboxes_list(struct call *call)
{
    struct page *page = call_start_work(call, sizeof *page, clear_page);
    *page = (struct page){(int)parameter_value(call, "state"), json_array(), json_array(),
                          .room = parameter_value(call, "limit")};
    bool is_past = parameter_value(call, "past");
    struct error err;
    if (!read_labels(call, page->labels, &err)) {
        call_fail(call, &err);
        return;
    }
    struct live_query query = {call->project, is_past || page->state == LIVE_ENDED,
                               .cursor = http_request_parameter(call->request, "cursor"),
                               .visit = visit, .done = on_listed};
    live_list(call->services, &query, call);
}
