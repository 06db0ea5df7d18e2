/* Each request resolves the names that it needs, and then does its work on a thread. */
#include "dispatcher/shelving.h"

#include <string.h>

#include "dispatcher/e2b/template_names.h"
#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "state/templates.h"

struct work {
    struct services *services;
    char *project;
    json_t *document, *notes;
    struct template_order order; /* `from` is also what is to be found */
    json_t *from, *replaced;     /* the catalog's entries for `from` and `name`, if it has any */
    bool (*perform)(struct work *work, struct error *err);
    void (*then)(struct work *work);
    shelving_done *done;
    void *context;

    struct manifest *manifest;
    struct digest_hex digest;
    json_t *shown;
    bool is_done;
    struct error err;
};

static struct shelf shelf_of(const struct work *work)
{
    return (struct shelf){work->services->store, work->project};
}

static struct catalog_name entry_of(const struct work *work, const char *name)
{
    return (struct catalog_name){CATALOG_TEMPLATE, work->project, name};
}

static const char *digest_of_entry(const json_t *entry)
{
    return json_string_value(json_object_get(entry, "digest"));
}

static const char *sandbox_of(const json_t *entry)
{
    return json_string_value(json_object_get(entry, "sandbox"));
}

bool shelving_check_snapshot(const char *name, const json_t *entry, const char *sandbox,
                             struct error *err)
{
    if (strstr(name, TAG_MARK)) {
        return error_set(err, ERROR_INVALID,
                         "a snapshot's name has no \"" TAG_MARK "\", which marks a template's tag");
    }
    return !entry || g_strcmp0(sandbox_of(entry), sandbox) == 0 ||
           error_set(err, ERROR_CONFLICT,
                     "the template \"%s\" is not a snapshot of this sandbox; choose another name",
                     name);
}

/* On a thread. */

static bool note_last_use(void *used_ms, const struct template_traces *traces, struct error *err)
{
    (void)err;
    *(int64_t *)used_ms = traces->uses->len > 0 ? INT64_MAX : traces->idle_ms;
    return true;
}

/* One that is still stored after its time may be losing its layers to a sweep at this moment. */
static bool check_kept(const struct work *work, const char *hex, struct error *err)
{
    int64_t used_ms = 0;
    g_autoptr(GHashTable) named = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (!templates_survey(shelf_of(work), hex, note_last_use, &used_ms, err)) {
        return false;
    }
    return used_ms > clock_wall_ms() - work->services->settings->retention_ms ||
           (templates_named(shelf_of(work), named, err) &&
            (g_hash_table_contains(named, hex) ||
             error_set(err, ERROR_NOT_FOUND, "the template " DIGEST_PREFIX "%s has expired", hex)));
}

static bool find_digest(struct work *work, struct error *err)
{
    const char *from = work->order.from;
    if (g_str_has_prefix(from, STEP_PREFIX)) {
        return step_get(shelf_of(work), from + strlen(STEP_PREFIX), &work->digest, err);
    }
    g_strlcpy(work->digest.text, digest_in(from) ?: digest_of_entry(work->from),
              sizeof work->digest.text);
    return true;
}

static bool load(struct work *work, struct error *err)
{
    struct blob_store *store = work->services->store;
    if (g_str_equal(work->order.from, BASE_TEMPLATE)) {
        return (work->manifest = template_get_base(store, &work->digest, err));
    }
    if (!find_digest(work, err)) {
        return false;
    }
    work->manifest = template_get(shelf_of(work), work->digest.text, err);
    if (work->manifest || err->kind != ERROR_NOT_FOUND) {
        return work->manifest && (work->from || check_kept(work, work->digest.text, err));
    }
    struct digest_hex base;
    work->manifest = template_get_base(store, &base, &(struct error){0});
    return work->manifest && g_str_equal(base.text, work->digest.text);
}

static bool measure_layer(const struct work *work, const char *blob, int64_t *size,
                          struct error *err)
{
    struct shelf shelf = shelf_of(work);
    struct copy newest;
    if (!copy_find_newest(shelf.store, shelf.project, digest_in(blob), &newest, err)) {
        return false;
    }
    if (newest.project && newest.made_ms < clock_wall_ms() -
                                               work->services->settings->blob_retention_ms -
                                               objects_grace_ms(work->services->settings)) {
        return error_set(err, ERROR_NOT_FOUND, "the blob %s has expired; upload it again", blob);
    }
    CLEANUP(blob_reader_drop)
    struct blob_reader *reader = upload_open(shelf.store, shelf.project, blob, 0, err);
    *size = reader ? blob_reader_size(reader) : 0;
    return reader != NULL;
}

/* For the jobs that were submitted under its name. */
static bool keep_replaced(struct work *work, struct error *err)
{
    return !work->replaced ||
           template_mark_used(shelf_of(work), digest_of_entry(work->replaced), err);
}

static bool make(struct work *work, struct error *err)
{
    const struct template_order *order = &work->order;
    const char *sandbox = sandbox_of(work->notes);
    if (sandbox && !shelving_check_snapshot(order->name, work->replaced, sandbox, err)) {
        return false;
    }
    if (order->from && !load(work, err)) {
        return error_in_field(err, "from");
    }
    int64_t sizes[TEMPLATE_MAX_LAYERS] = {0};
    for (size_t i = 0; i < json_array_size(order->layers); i++) {
        if (!measure_layer(work, json_string_value(json_array_get(order->layers, i)), &sizes[i],
                           err)) {
            return error_in_field(err, "layers[%zu]", i);
        }
    }
    CLEANUP(manifest_drop) struct manifest *parent = work->manifest;
    work->manifest = manifest_derive(parent, order, sizes, err);
    return work->manifest && template_put(shelf_of(work), work->manifest, &work->digest, err) &&
           (!order->step || step_put(shelf_of(work), order->step, work->digest.text, err)) &&
           keep_replaced(work, err);
}

static void perform(void *context)
{
    struct work *work = context;
    work->is_done = work->perform && work->perform(work, &work->err);
}

/* On the loop. */

static void finish(struct work *work, const struct error *err)
{
    if (work->shown) {
        json_object_set_new(work->shown, "manifest", manifest_write(work->manifest));
    }
    work->done(work->context, err ? NULL : work->shown, err);
    json_decref(work->document);
    json_decref(work->notes);
    json_decref(work->from);
    json_decref(work->replaced);
    json_decref(work->shown);
    manifest_drop(&work->manifest);
    g_free(work->project);
    g_free(work);
}

static void on_performed(void *context)
{
    struct work *work = context;
    if (work->is_done) {
        work->then(work);
    } else {
        finish(work, &work->err);
    }
}

static void on_replaced(void *context, const struct catalog_entry *entry, const struct error *err)
{
    struct work *work = context;
    if (err && err->kind != ERROR_NOT_FOUND) {
        finish(work, err);
        return;
    }
    work->replaced = entry ? json_deep_copy(entry->document) : NULL;
    pool_run(work->services->pool, perform, on_performed, work);
}

static void look_up(struct work *work, const char *name, catalog_found *found)
{
    if (name && !strchr(name, ':') && !g_str_equal(name, BASE_TEMPLATE)) {
        catalog_read(work->services->catalog, entry_of(work, name), found, work);
    } else {
        found(work, NULL, NULL);
    }
}

static void on_from(void *context, const struct catalog_entry *entry, const struct error *err)
{
    struct work *work = context;
    if (err) {
        finish(work, err);
        return;
    }
    work->from = entry ? json_deep_copy(entry->document) : NULL;
    look_up(work, work->order.name, on_replaced);
}

static void start(struct work plan, const char *project)
{
    struct work *work = g_memdup2(&plan, sizeof plan);
    work->project = g_strdup(project);
    look_up(work, work->order.from, on_from);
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

static void show(struct work *work)
{
    bool is_base = g_str_equal(work->order.from, BASE_TEMPLATE);
    work->shown = json_incref(work->from) ?: summarize(work, is_base ? BASE_TEMPLATE : NULL);
    finish(work, NULL);
}

void shelving_find(struct services *services, const char *project, const char *id,
                   shelving_done *done, void *context)
{
    json_t *text = json_string(id);
    start((struct work){services, .document = text, .order.from = json_string_value(text),
                        .perform = load, show, done, context},
          project);
}

static void on_written(void *context, bool existed, const struct error *err)
{
    (void)existed;
    finish(context, err);
}

static void give_name(struct work *work)
{
    work->shown = summarize(work, work->order.name);
    if (!work->order.name) {
        finish(work, NULL);
        return;
    }
    json_object_update_missing(work->shown, work->notes);
    json_object_set_new(work->shown, "updated_at", json_string(clock_format(clock_wall_ms()).text));
    bool must_be_free = sandbox_of(work->notes) && !work->replaced;
    catalog_write(work->services->catalog, entry_of(work, work->order.name),
                  must_be_free ? CATALOG_CREATE : CATALOG_PUT, work->shown, on_written, work);
}

void shelving_make(struct services *services, const char *project, json_t *order, json_t *notes,
                   shelving_done *done, void *context)
{
    struct work work = {services, .document = order, notes, .perform = make, give_name, done,
                        context};
    if (!table_read(&template_order_table, order, TYPING_STRICT, &work.order, &work.err)) {
        work.order = (struct template_order){0};
        work.perform = NULL;
    }
    start(work, project);
}

static void delete_name(struct work *work)
{
    catalog_write(work->services->catalog, entry_of(work, work->order.name), CATALOG_DELETE, NULL,
                  on_written, work);
}

void shelving_unname(struct services *services, const char *project, const char *name,
                     shelving_done *done, void *context)
{
    json_t *text = json_string(name);
    struct work work = {services,
                        .document = text,
                        .order.name = json_string_value(text),
                        .perform = keep_replaced,
                        delete_name,
                        done,
                        context};
    if (g_str_equal(name, BASE_TEMPLATE)) {
        error_record(&work.err, ERROR_INVALID,
                     "\"" BASE_TEMPLATE "\" is the fleet's own, and stays");
        work.perform = NULL;
    }
    start(work, project);
}
