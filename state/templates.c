#include "state/templates.h"

#include <string.h>

#include "state/catalog_parts.h"

#define MANIFEST "manifest"
#define IDLE "idle"

/* `name` and `file` may be NULL, from the end. */
static char *key_of(struct shelf shelf, const char *folder, const char *name, const char *file)
{
    g_autofree char *rest = g_strjoin("/", folder, name, file, NULL);
    return project_key(shelf.project, rest);
}

static bool put_mark(struct shelf shelf, const char *hex, const char *name, struct error *err)
{
    g_autofree char *key = key_of(shelf, "templates", hex, name);
    return blob_put(shelf.store, key, NULL, 0, err);
}

bool template_mark_used(struct shelf shelf, const char *hex, struct error *err)
{
    return put_mark(shelf, hex, id_new().text, err);
}

bool template_put(struct shelf shelf, const struct manifest *manifest, struct digest_hex *digest,
                  struct error *err)
{
    g_autoptr(GBytes) packed = manifest_pack(manifest);
    size_t size;
    const void *text = g_bytes_get_data(packed, &size);
    *digest = digest_to_hex(digest_of(text, size));
    g_autofree char *key = key_of(shelf, "templates", digest->text, MANIFEST);
    return template_mark_used(shelf, digest->text, err) &&
           blob_put(shelf.store, key, text, size, err);
}

struct manifest *template_get(struct shelf shelf, const char *hex, struct error *err)
{
    g_autofree char *key = key_of(shelf, "templates", hex, MANIFEST);
    g_autoptr(GBytes) packed = blob_get(shelf.store, key, TEMPLATE_MAX_BYTES, err);
    if (!packed) {
        if (err->kind == ERROR_NOT_FOUND) {
            error_record(err, ERROR_NOT_FOUND, "there is no template " DIGEST_PREFIX "%s", hex);
        }
        return NULL;
    }
    size_t size;
    const char *text = g_bytes_get_data(packed, &size);
    if (!g_str_equal(digest_to_hex(digest_of(text, size)).text, hex)) {
        error_record(err, ERROR_CONFLICT,
                     "the template " DIGEST_PREFIX "%s is damaged; make it again", hex);
        return NULL;
    }
    json_auto_t *document = document_from_json(text, size, err);
    return document ? manifest_read(document, err) : NULL;
}

static bool get_digest(struct blob_store *store, const char *key, struct digest_hex *digest,
                       struct error *err)
{
    g_autoptr(GBytes) text = blob_get(store, key, DIGEST_HEX_LENGTH, err);
    if (!text) {
        return false;
    }
    if (g_bytes_get_size(text) != DIGEST_HEX_LENGTH) {
        return error_set(err, ERROR_NOT_FOUND, "%s holds no digest", key);
    }
    *digest = (struct digest_hex){0};
    memcpy(digest->text, g_bytes_get_data(text, NULL), DIGEST_HEX_LENGTH);
    return true;
}

struct manifest *template_get_base(struct blob_store *store, struct digest_hex *digest,
                                   struct error *err)
{
    g_autofree char *name = template_key(BASE_TEMPLATE);
    if (!get_digest(store, name, digest, err)) {
        if (err->kind == ERROR_NOT_FOUND) {
            error_record(err, ERROR_NOT_FOUND,
                         "there is no base template until a worker has started");
        }
        return NULL;
    }
    g_autofree char *layer = layer_key(digest->text);
    int64_t size;
    return blob_stat(store, layer, &size, err) ? manifest_of_base(digest->text, size) : NULL;
}

struct naming {
    struct blob_store *store;
    GHashTable *digests;
};

static bool add_named(void *context, const struct blob_entry *entry, struct error *err)
{
    const struct naming *naming = context;
    g_autoptr(GBytes) text = blob_get(naming->store, entry->key, TEMPLATE_MAX_BYTES, err);
    if (!text) {
        return err->kind == ERROR_NOT_FOUND;
    }
    json_auto_t *version =
        json_loadb(g_bytes_get_data(text, NULL) ?: "", g_bytes_get_size(text), 0, NULL);
    /* A paused sandbox has both. */
    static const char *const members[] = {"digest", "template"};
    for (size_t i = 0; i < G_N_ELEMENTS(members); i++) {
        const char *hex = json_string_value(json_object_get(version, members[i]));
        if (hex) {
            g_hash_table_add(naming->digests, g_strdup(hex));
        }
    }
    return true;
}

static bool add_kind(struct shelf shelf, enum catalog_kind kind, GHashTable *digests,
                     struct error *err)
{
    g_autofree char *folder =
        g_strjoin("/", CATALOG_FOLDER, catalog_kind_names[kind], shelf.project, NULL);
    return blob_list(shelf.store, folder, add_named, &(struct naming){shelf.store, digests}, err);
}

/* From the store, since Redis may have forgotten a name. */
bool templates_named(struct shelf shelf, GHashTable *digests, struct error *err)
{
    /* In this order, since a snapshot of a paused sandbox is named before that is killed. */
    return add_kind(shelf, CATALOG_SANDBOX, digests, err) &&
           add_kind(shelf, CATALOG_TEMPLATE, digests, err);
}

struct survey {
    struct template_traces traces;
    traces_visit *visit;
    void *context;
};

static bool hand_over(struct survey *survey, struct error *err)
{
    struct template_traces *traces = &survey->traces;
    bool goes_on = !*traces->digest.text || survey->visit(survey->context, traces, err);
    g_ptr_array_set_size(traces->uses, 0);
    traces->idle_ms = 0;
    return goes_on;
}

static bool gather(void *context, const struct blob_entry *entry, struct error *err)
{
    struct survey *survey = context;
    struct template_traces *traces = &survey->traces;
    g_auto(GStrv) steps = g_strsplit(entry->key, "/", -1);
    const char *hex = steps[g_strv_length(steps) - 2];
    const char *file = steps[g_strv_length(steps) - 1];
    if (strlen(hex) != DIGEST_HEX_LENGTH) {
        return true;
    }
    if (!g_str_equal(hex, traces->digest.text) && !hand_over(survey, err)) {
        return false;
    }
    g_strlcpy(traces->digest.text, hex, sizeof traces->digest.text);
    if (g_str_equal(file, MANIFEST) || g_str_equal(file, IDLE)) {
        traces->idle_ms = MAX(traces->idle_ms, entry->modified_ms);
        return true;
    }
    struct template_use *use = g_malloc(sizeof *use + strlen(entry->key) + 1);
    use->made_ms = entry->modified_ms;
    g_stpcpy(use->key, entry->key);
    g_ptr_array_add(traces->uses, use);
    return true;
}

bool templates_survey(struct shelf shelf, const char *hex, traces_visit *visit, void *context,
                      struct error *err)
{
    g_autofree char *folder = key_of(shelf, "templates", hex, NULL);
    g_autoptr(GPtrArray) uses = g_ptr_array_new_with_free_func(g_free);
    struct survey survey = {{.uses = uses}, visit, context};
    return blob_list(shelf.store, folder, gather, &survey, err) && hand_over(&survey, err);
}

bool template_settle(struct shelf shelf, const struct template_traces *traces, int64_t ended_ms,
                     struct error *err)
{
    bool is_marked = false;
    for (guint i = 0; i < traces->uses->len; i++) {
        const struct template_use *use = traces->uses->pdata[i];
        if (use->made_ms < ended_ms) {
            is_marked = is_marked || put_mark(shelf, traces->digest.text, IDLE, err);
            if (!is_marked || !blob_delete(shelf.store, use->key, err)) {
                return false;
            }
        }
    }
    return true;
}

bool template_delete(struct shelf shelf, const char *hex, struct error *err)
{
    g_autofree char *manifest = key_of(shelf, "templates", hex, MANIFEST);
    g_autofree char *idle = key_of(shelf, "templates", hex, IDLE);
    return blob_delete(shelf.store, manifest, err) && blob_delete(shelf.store, idle, err);
}

bool step_put(struct shelf shelf, const char *step, const char *hex, struct error *err)
{
    g_autofree char *key = key_of(shelf, "steps", step, NULL);
    return blob_put(shelf.store, key, hex, DIGEST_HEX_LENGTH, err);
}

bool step_get(struct shelf shelf, const char *step, struct digest_hex *digest, struct error *err)
{
    g_autofree char *key = key_of(shelf, "steps", step, NULL);
    return get_digest(shelf.store, key, digest, err) ||
           (err->kind == ERROR_NOT_FOUND &&
            error_set(err, ERROR_NOT_FOUND, "there is no step %s", step));
}

struct expiry {
    struct blob_store *store;
    int64_t before_ms;
};

static bool expire(void *context, const struct blob_entry *entry, struct error *err)
{
    const struct expiry *expiry = context;
    return entry->modified_ms >= expiry->before_ms || blob_delete(expiry->store, entry->key, err);
}

bool steps_expire(struct shelf shelf, int64_t before_ms, struct error *err)
{
    g_autofree char *folder = key_of(shelf, "steps", NULL, NULL);
    return blob_list(shelf.store, folder, expire, &(struct expiry){shelf.store, before_ms}, err);
}
