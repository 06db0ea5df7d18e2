/* /v1/templates. A call resolves the names that it needs, and then does its work on a thread. */
#include "state/templates.h"

#include <string.h>

#include "dispatcher/api/entries.h"
#include "lib/base/cleanup.h"
#include "lib/base/clock.h"

#define STEP_PREFIX "step:"

struct work {
    json_t *body;
    struct template_order order; /* `from` is also what a GET asks for */
    json_t *from, *replaced;     /* the catalog's entries for `from` and `name`, if it has any */
    bool (*perform)(struct call *call, struct error *err);
    call_step *then;

    struct manifest *manifest;
    struct digest_hex digest;
    bool is_done;
    struct error err;
};

static void clear_work(void *slot)
{
    struct work *work = slot;
    json_decref(work->body);
    json_decref(work->from);
    json_decref(work->replaced);
    manifest_drop(&work->manifest);
}

static struct shelf shelf_of(const struct call *call)
{
    return (struct shelf){call->services->store, call->project};
}

static const char *digest_of_entry(const json_t *entry)
{
    return json_string_value(json_object_get(entry, "digest"));
}

/* On a thread. */

static bool note_last_use(void *used_ms, const struct template_traces *traces, struct error *err)
{
    (void)err;
    *(int64_t *)used_ms = traces->uses->len > 0 ? INT64_MAX : traces->idle_ms;
    return true;
}

/* One that is still stored after its time may be losing its layers to a sweep at this moment. */
static bool check_kept(const struct call *call, const char *hex, struct error *err)
{
    int64_t used_ms = 0;
    g_autoptr(GHashTable) named = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (!templates_survey(shelf_of(call), hex, note_last_use, &used_ms, err)) {
        return false;
    }
    return used_ms > clock_wall_ms() - call->services->settings->retention_ms ||
           (templates_named(shelf_of(call), named, err) &&
            (g_hash_table_contains(named, hex) ||
             error_set(err, ERROR_NOT_FOUND, "the template " DIGEST_PREFIX "%s has expired", hex)));
}

static bool find_digest(struct call *call, struct error *err)
{
    struct work *work = call->work;
    const char *from = work->order.from;
    if (g_str_has_prefix(from, STEP_PREFIX)) {
        return step_get(shelf_of(call), from + strlen(STEP_PREFIX), &work->digest, err);
    }
    g_strlcpy(work->digest.text, digest_in(from) ?: digest_of_entry(work->from),
              sizeof work->digest.text);
    return true;
}

static bool load(struct call *call, struct error *err)
{
    struct work *work = call->work;
    struct blob_store *store = call->services->store;
    if (g_str_equal(work->order.from, BASE_TEMPLATE)) {
        return (work->manifest = template_get_base(store, &work->digest, err));
    }
    if (!find_digest(call, err)) {
        return false;
    }
    work->manifest = template_get(shelf_of(call), work->digest.text, err);
    if (work->manifest || err->kind != ERROR_NOT_FOUND) {
        return work->manifest && (work->from || check_kept(call, work->digest.text, err));
    }
    struct digest_hex base;
    work->manifest = template_get_base(store, &base, &(struct error){0});
    return work->manifest && g_str_equal(base.text, work->digest.text);
}

static bool measure_layer(const struct call *call, const char *blob, int64_t *size,
                          struct error *err)
{
    struct shelf shelf = shelf_of(call);
    struct copy newest;
    if (!copy_find_newest(shelf.store, shelf.project, digest_in(blob), &newest, err)) {
        return false;
    }
    if (newest.project && newest.made_ms < clock_wall_ms() -
                                               call->services->settings->blob_retention_ms -
                                               objects_grace_ms(call->services->settings)) {
        return error_set(err, ERROR_NOT_FOUND, "the blob %s has expired; upload it again", blob);
    }
    CLEANUP(blob_reader_drop)
    struct blob_reader *reader = upload_open(shelf.store, shelf.project, blob, 0, err);
    *size = reader ? blob_reader_size(reader) : 0;
    return reader != NULL;
}

/* For the jobs that were submitted under its name. */
static bool keep_replaced(struct call *call, struct error *err)
{
    const struct work *work = call->work;
    return !work->replaced ||
           template_mark_used(shelf_of(call), digest_of_entry(work->replaced), err);
}

static bool make(struct call *call, struct error *err)
{
    struct work *work = call->work;
    const struct template_order *order = &work->order;
    if (order->from && !load(call, err)) {
        return error_in_field(err, "from");
    }
    int64_t sizes[TEMPLATE_MAX_LAYERS] = {0};
    for (size_t i = 0; i < json_array_size(order->layers); i++) {
        if (!measure_layer(call, json_string_value(json_array_get(order->layers, i)), &sizes[i],
                           err)) {
            return error_in_field(err, "layers[%zu]", i);
        }
    }
    CLEANUP(manifest_drop) struct manifest *parent = work->manifest;
    work->manifest = manifest_derive(parent, order, sizes, err);
    return work->manifest && template_put(shelf_of(call), work->manifest, &work->digest, err) &&
           (!order->step || step_put(shelf_of(call), order->step, work->digest.text, err)) &&
           keep_replaced(call, err);
}

static void perform(void *context)
{
    struct work *work = ((struct call *)context)->work;
    work->is_done = work->perform(context, &work->err);
}

/* On the loop. */

static void on_performed(void *context)
{
    struct call *call = context;
    struct work *work = call->work;
    if (work->is_done) {
        work->then(call);
    } else {
        call_fail_at_field(call, work->err);
    }
}

static void on_replaced(void *context, const struct catalog_entry *entry, const struct error *err)
{
    struct call *call = context;
    if (err && err->kind != ERROR_NOT_FOUND) {
        call_fail(call, err);
        return;
    }
    ((struct work *)call->work)->replaced = entry ? json_deep_copy(entry->document) : NULL;
    pool_run(call->services->pool, perform, on_performed, call);
}

static void look_up(struct call *call, const char *name, catalog_found *found)
{
    if (name && !strchr(name, ':') && !g_str_equal(name, BASE_TEMPLATE)) {
        catalog_read(call->services->catalog,
                     (struct catalog_name){CATALOG_TEMPLATE, call->project, name}, found, call);
    } else {
        found(call, NULL, NULL);
    }
}

static void on_from(void *context, const struct catalog_entry *entry, const struct error *err)
{
    struct call *call = context;
    struct work *work = call->work;
    if (err) {
        call_fail(call, err);
        return;
    }
    work->from = entry ? json_deep_copy(entry->document) : NULL;
    look_up(call, work->order.name, on_replaced);
}

static void start(struct call *call, struct work work)
{
    *(struct work *)call_start_work(call, sizeof work, clear_work) = work;
    look_up(call, work.order.from, on_from);
}

static json_t *summarize(const struct work *work, const char *name)
{
    size_t count = json_array_size(work->manifest->layers);
    json_int_t size = 0;
    for (size_t i = 0; i < count; i++) {
        size += manifest_layer(work->manifest, i).size;
    }
    return json_pack("{ss? ss+ ss sI sI}", "name", name, "id", DIGEST_PREFIX, work->digest.text,
                     "digest", work->digest.text, "layers", (json_int_t)count, "size", size);
}

static void answer(struct call *call)
{
    struct work *work = call->work;
    bool is_base = g_strcmp0(call->id, BASE_TEMPLATE) == 0;
    json_t *shown = call->id && work->from ? json_incref(work->from)
                                           : summarize(work, is_base ? BASE_TEMPLATE : NULL);
    json_object_set_new(shown, "manifest", manifest_write(work->manifest));
    call_reply(call, shown);
}

void templates_show(struct call *call)
{
    bool is_step = g_str_has_prefix(call->id, STEP_PREFIX);
    const char *text = call->id + (is_step ? strlen(STEP_PREFIX) : 0);
    struct error err;
    if (text_rule_check(is_step ? &step_rule : &template_rule, text, strlen(text), &err)) {
        start(call, (struct work){.order.from = call->id, .perform = load, .then = answer});
    } else {
        call_fail(call, &err);
    }
}

static void on_listed(void *context, json_t *documents, const char *cursor, const struct error *err)
{
    struct call *call = context;
    const struct work *work = call->work;
    if (err) {
        call_fail(call, err);
        return;
    }
    json_t *list = json_array();
    if (work->manifest) {
        json_array_append_new(list, summarize(work, BASE_TEMPLATE));
    }
    json_array_extend(list, documents);
    call_reply(call, json_pack("{so ss?}", "templates", list, "cursor", cursor));
}

static void list_names(struct call *call)
{
    const char *cursor = http_request_parameter(call->request, "cursor");
    catalog_list(call->services->catalog,
                 (struct catalog_name){CATALOG_TEMPLATE, call->project, cursor}, on_listed, call);
}

static bool load_base_if_any(struct call *call, struct error *err)
{
    return !((struct work *)call->work)->order.from || load(call, err) ||
           err->kind == ERROR_NOT_FOUND;
}

void templates_list(struct call *call)
{
    const char *first = http_request_parameter(call->request, "cursor") ? NULL : BASE_TEMPLATE;
    start(call,
          (struct work){.order.from = first, .perform = load_base_if_any, .then = list_names});
}

static void on_named(void *context, bool existed, const struct error *err)
{
    (void)existed;
    struct call *call = context;
    if (err) {
        call_fail(call, err);
    } else {
        answer(call);
    }
}

static void give_name(struct call *call)
{
    struct work *work = call->work;
    call->status = 201;
    if (!work->order.name) {
        answer(call);
        return;
    }
    call->id = g_strdup(work->order.name);
    json_decref(work->from);
    work->from = summarize(work, call->id);
    json_object_set_new(work->from, "updated_at", json_string(clock_format(clock_wall_ms()).text));
    catalog_write(call->services->catalog, entries_name(call), CATALOG_PUT, work->from, on_named,
                  call);
}

static void on_order(struct call *call, json_t *body)
{
    struct work work = {.perform = make, .then = give_name};
    if (table_read(&template_order_table, body, TYPING_STRICT, &work.order, &work.err)) {
        work.body = json_incref(body);
        start(call, work);
    } else {
        call_fail_at_field(call, work.err);
    }
}

void templates_make(struct call *call)
{
    call_read_json(call, TEMPLATE_MAX_BYTES, on_order);
}

void templates_delete(struct call *call)
{
    struct error err;
    if (g_str_equal(call->id, BASE_TEMPLATE)) {
        error_record(&err, ERROR_INVALID, "\"" BASE_TEMPLATE "\" is the fleet's own, and stays");
        call_fail(call, &err);
    } else {
        start(call, (struct work){
                        .order.name = call->id, .perform = keep_replaced, .then = entries_delete});
    }
}
