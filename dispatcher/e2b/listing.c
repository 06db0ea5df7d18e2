/* GET /v2/sandboxes and GET /snapshots. A page is short only if it is the last. */
#include <string.h>

#include "dispatcher/e2b/routes.h"
#include "dispatcher/e2b/visit.h"
#include "lib/base/cleanup.h"

#define PAGE_MAX 100

struct listing {
    json_t *page;
    int64_t limit;

    /* Of sandboxes. */
    struct live_query query;
    GHashTable *metadata;
    char **states;
    int64_t started_ms;
};

static void clear_listing(void *work)
{
    struct listing *listing = work;
    json_decref(listing->page);
    g_clear_pointer(&listing->metadata, g_hash_table_unref);
    g_strfreev(listing->states);
}

static bool start_listing(struct call *call, struct error *err)
{
    struct listing *listing = call_start_work(call, sizeof *listing, clear_listing);
    *listing = (struct listing){json_array(), .limit = PAGE_MAX};
    bool is_good = call_number(call, "limit", 1, INT32_MAX, &listing->limit, err);
    listing->limit = MIN(listing->limit, PAGE_MAX);
    return is_good;
}

static bool is_full(const struct listing *listing)
{
    return (int64_t)json_array_size(listing->page) >= listing->limit;
}

static void reply_page(struct call *call, const char *cursor)
{
    if (cursor) {
        http_request_add_header(call->request, "X-Next-Token", cursor);
    }
    call_reply(call, json_incref(((struct listing *)call->work)->page));
}

static bool passes(const struct call *call, const char *parameter, const char *value)
{
    const char *wanted = http_request_parameter(call->request, parameter);
    return !wanted || g_strcmp0(wanted, value) == 0;
}

/* Sandboxes. */

/* A query inside the query, whose names and values clients encode once more. */
static bool read_metadata(struct listing *listing, const char *text, struct error *err)
{
    g_autoptr(GHashTable) encoded = g_uri_parse_params(text, -1, "&", G_URI_PARAMS_WWW_FORM, NULL);
    if (!encoded) {
        return error_set(err, ERROR_INVALID, "metadata: must be a query string, as a=1&b=2");
    }
    listing->metadata = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    GHashTableIter pairs;
    g_hash_table_iter_init(&pairs, encoded);
    for (void *name, *value; g_hash_table_iter_next(&pairs, &name, &value);) {
        g_hash_table_insert(listing->metadata, g_uri_unescape_string(name, NULL) ?: g_strdup(name),
                            g_uri_unescape_string(value, NULL) ?: g_strdup(value));
    }
    return true;
}

static bool read_states(struct call *call, struct listing *listing, struct error *err)
{
    static const char *const known[] = {"running", "paused", NULL};
    g_autoptr(GString) all = g_string_new(NULL);
    size_t count = 0;
    const struct http_pair *pairs = http_request_parameters(call->request, &count);
    for (size_t i = 0; i < count; i++) {
        if (g_str_equal(pairs[i].name, "state")) {
            g_string_append_printf(all, "%s%s", all->len ? "," : "", pairs[i].value);
        }
    }
    listing->states = g_strsplit(all->len ? all->str : "running,paused", ",", 0);
    for (char **state = listing->states; *state; state++) {
        if (!g_strv_contains(known, *state)) {
            return field_suggest("unknown state", *state, known, err);
        }
    }
    return true;
}

static bool read_filters(struct call *call, struct error *err)
{
    struct listing *listing = call->work;
    int is_oldest_first = false;
    json_auto_t *after = json_string(http_request_parameter(call->request, "startedAfter"));
    bool is_good =
        call_choice(call, "order", (const char *const[]){"desc", "asc", NULL}, &is_oldest_first,
                    err) &&
        read_states(call, listing, err) &&
        read_metadata(listing, http_request_parameter(call->request, "metadata") ?: "", err) &&
        (!after || field_time.read(NULL, after, TYPING_STRICT, &listing->started_ms, err) ||
         error_wrap(err, "startedAfter"));
    listing->query.is_oldest_first = is_oldest_first;
    return is_good;
}

static gboolean differs(void *name, void *value, void *metadata)
{
    return g_strcmp0(json_string_value(json_object_get(metadata, name)), value) != 0;
}

static bool visit_record(void *context, const struct live_record *record)
{
    struct call *call = context;
    struct listing *listing = call->work;
    const char *state = e2b_state_name(record->state);
    if (!state || !g_strv_contains((const char *const *)listing->states, state) ||
        (record->started_ms ?: record->created_ms) < listing->started_ms) {
        return true;
    }
    CLEANUP(live_order_drop)
    struct live_order *order = live_order_parse(record->order, &(struct error){0});
    if (!order || !passes(call, "template", order->job.template) ||
        g_hash_table_find(listing->metadata, differs, order->metadata)) {
        return true;
    }
    return !is_full(listing) &&
           json_array_append_new(listing->page, e2b_describe(record, order)) == 0;
}

static void list_from(struct call *call, const char *cursor)
{
    struct live_query *query = &((struct listing *)call->work)->query;
    query->cursor = cursor;
    live_list(call->services, query, call);
}

static void on_sandboxes(void *context, const char *cursor, const struct error *err)
{
    struct call *call = context;
    if (err) {
        call_fail(call, err);
    } else if (cursor && !is_full(call->work)) {
        list_from(call, cursor);
    } else {
        reply_page(call, cursor);
    }
}

void e2b_list(struct call *call)
{
    struct error err;
    if (!start_listing(call, &err) || !read_filters(call, &err)) {
        call_fail(call, &err);
        return;
    }
    struct live_query *query = &((struct listing *)call->work)->query;
    query->project = call->project;
    query->visit = visit_record;
    query->done = on_sandboxes;
    list_from(call, http_request_parameter(call->request, "nextToken"));
}

/* Snapshots: the templates that were made of a sandbox. */

static catalog_listed on_templates;

static void list_after(struct call *call, const char *name)
{
    catalog_list(call->services->catalog,
                 (struct catalog_name){CATALOG_TEMPLATE, call->project, name}, on_templates, call);
}

static void on_templates(void *context, json_t *templates, const char *cursor,
                         const struct error *err)
{
    struct call *call = context;
    struct listing *listing = call->work;
    const char *last = NULL;
    for (size_t i = 0; i < json_array_size(templates); i++) {
        const json_t *template = json_array_get(templates, i);
        const char *name = json_string_value(json_object_get(template, "name"));
        const char *source = json_string_value(json_object_get(template, "sandbox"));
        if (!source || !passes(call, "sandboxID", source) || !passes(call, "name", name)) {
            continue;
        }
        if (is_full(listing)) {
            reply_page(call, last);
            return;
        }
        json_array_append_new(listing->page, e2b_describe_snapshot(template));
        last = name;
    }
    if (err) {
        call_fail(call, err);
    } else if (cursor && !is_full(listing)) {
        list_after(call, cursor);
    } else {
        reply_page(call, cursor);
    }
}

void e2b_list_snapshots(struct call *call)
{
    struct error err;
    if (start_listing(call, &err)) {
        list_after(call, http_request_parameter(call->request, "nextToken"));
    } else {
        call_fail(call, &err);
    }
}
