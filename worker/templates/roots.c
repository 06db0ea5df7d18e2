#include "worker/templates/roots.h"

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "state/templates.h"

#define KNOWN_MAX 256

_Static_assert(TEMPLATE_MAX_LAYERS == LAYERS_MAX && JOB_MAX_MOUNTS == MOUNTS_MAX,
               "a keeper must take any job's root");

/* A manifest that was read, and marked as used. Never changes. */
struct known {
    struct manifest *manifest;
    GArray *origins;
    int64_t until_ms; /* for which that mark speaks */
};

struct roots {
    const struct worker_services *services;
    struct layers *layers;
    GHashTable *known; /* by project and digest */
    struct root *base;
};

struct root {
    struct roots *roots; /* which may be gone once it is released */
    struct blob_store *store;
    char *project, *hex;
    GArray *origins; /* the template's, once it is known, and then the mounts' */
    struct manifest *manifest;
    const char *mounted[MOUNTS_MAX]; /* the paths of those inputs */
    struct layer_hold *hold;
    bool is_reading, is_released;
    int64_t asked_ms;
    struct error err;
    void (*done)(void *context, const struct error *err);
    void *context;
};

static struct layer_origin origin_of(enum layer_form form, const char *project, const char *blob)
{
    struct layer_origin origin = {.form = form};
    g_strlcpy(origin.project, form == FORM_BASE ? "" : project, sizeof origin.project);
    g_strlcpy(origin.digest.text, digest_in(blob), sizeof origin.digest.text);
    return origin;
}

static void forget(void *value)
{
    struct known *known = value;
    manifest_drop(&known->manifest);
    g_array_unref(known->origins);
    g_free(known);
}

static char *key_of(const struct root *root)
{
    return g_strconcat(root->project, " ", root->hex, NULL);
}

/* Consumes the manifest. */
static const struct known *remember(const struct root *root, struct manifest *manifest,
                                    int64_t until_ms)
{
    struct known *known = g_new(struct known, 1);
    *known =
        (struct known){manifest, g_array_new(false, false, sizeof(struct layer_origin)), until_ms};
    for (size_t i = 0; i < json_array_size(manifest->layers); i++) {
        struct template_layer layer = manifest_layer(manifest, i);
        struct layer_origin origin =
            origin_of(layer.is_base ? FORM_BASE : FORM_LAYER, root->project, layer.blob);
        g_array_append_val(known->origins, origin);
    }
    if (g_hash_table_size(root->roots->known) == KNOWN_MAX) {
        g_hash_table_remove_all(root->roots->known);
    }
    g_hash_table_replace(root->roots->known, key_of(root), known);
    return known;
}

static void hold_layers(struct root *root, const struct known *known)
{
    root->manifest = manifest_hold(known->manifest);
    g_array_prepend_vals(root->origins, known->origins->data, known->origins->len);
    root->hold = layers_hold(root->roots->layers, (void *)root->origins->data, root->origins->len,
                             root->done, root->context);
}

static void read_manifest(void *context)
{
    struct root *root = context;
    struct shelf shelf = {root->store, root->project};
    root->manifest = template_get(shelf, root->hex, &root->err);
    if (root->manifest && !template_mark_used(shelf, root->hex, &root->err)) {
        manifest_drop(&root->manifest);
    }
}

static void on_manifest_read(void *context)
{
    struct root *root = context;
    root->is_reading = false;
    if (root->is_released) {
        root_release(root);
    } else if (!root->manifest) {
        struct error err = root->err;
        root->done(root->context, &err);
    } else {
        int64_t until_ms = root->asked_ms + objects_grace_ms(root->roots->services->settings);
        hold_layers(root, remember(root, root->manifest, until_ms));
        if (root_is_ready(root)) {
            root->done(root->context, NULL);
        }
    }
}

static void add_mounts(struct root *root, const char *project, json_t *inputs)
{
    const char *path;
    json_t *value;
    json_object_foreach (inputs, path, value) {
        struct source source = job_source(value);
        if (source.mount) {
            enum layer_form form = source.unpack       ? FORM_FOLDER
                                   : source.executable ? FORM_PROGRAM
                                                       : FORM_FILE;
            struct layer_origin origin = origin_of(form, project, source.blob);
            g_array_append_val(root->origins, origin);
            root->mounted[root->origins->len - 1] = path;
        }
    }
}

char *root_mount_target(size_t index, const struct source *source)
{
    return g_strdup_printf(MOUNTS_FOLDER "/%zu%s", index, source->unpack ? "" : "/" MOUNTED_FILE);
}

struct root *root_take(struct roots *roots, struct root_order order,
                       void (*done)(void *context, const struct error *err), void *context)
{
    /* It was accepted while the fleet had only hosted workers, and so no layer. */
    if (order.is_base && !*order.hex) {
        order.hex = roots->base->hex;
    }
    bool is_base = order.is_base || (roots->base && g_str_equal(order.hex, roots->base->hex));
    struct root *root = g_new(struct root, 1);
    *root = (struct root){roots,
                          roots->services->store,
                          g_strdup(is_base ? "" : order.project),
                          g_strdup(order.hex),
                          g_array_new(false, false, sizeof(struct layer_origin)),
                          .asked_ms = clock_boot_ms(),
                          .done = done,
                          .context = context};
    add_mounts(root, order.project, order.inputs);
    g_autofree char *key = key_of(root);
    const struct known *known = g_hash_table_lookup(roots->known, key);
    if (known && known->until_ms > root->asked_ms) {
        hold_layers(root, known);
    } else if (is_base) {
        hold_layers(root, remember(root, manifest_of_base(order.hex, 0), INT64_MAX));
    } else {
        root->is_reading = true;
        pool_run(roots->services->threads, read_manifest, on_manifest_read, root);
    }
    return root;
}

bool root_is_ready(const struct root *root)
{
    return root->hold && layer_hold_is_ready(root->hold);
}

static size_t snapshot_depth(const struct manifest *manifest)
{
    size_t count = json_array_size(manifest->layers);
    for (size_t i = 1; i < count; i++) {
        if (manifest_layer(manifest, i).is_snapshot) {
            return count - i;
        }
    }
    return 0;
}

struct layer_list root_layers(const struct root *root)
{
    size_t count = json_array_size(root->manifest->layers);
    return (struct layer_list){layer_hold_names(root->hold), .count = count,
                               .mount_count = root->origins->len - count,
                               .snapshot_depth = snapshot_depth(root->manifest)};
}

const struct manifest *root_manifest(const struct root *root)
{
    return root->manifest;
}

const char *root_failed_input(const struct root *root)
{
    size_t count = root->hold ? json_array_size(root->manifest->layers) : 0;
    return root->hold && layer_hold_culprit(root->hold) >= count
               ? root->mounted[layer_hold_culprit(root->hold) - count]
               : NULL;
}

void root_release(struct root *root)
{
    if (root && root->is_reading) {
        root->is_released = true;
    } else if (root) {
        layer_hold_release(root->hold);
        manifest_drop(&root->manifest);
        g_array_unref(root->origins);
        g_free(root->project);
        g_free(root->hex);
        g_free(root);
    }
}

struct roots *roots_new(const struct worker_services *services, struct error *err)
{
    struct layers *layers = layers_new(services, err);
    if (!layers) {
        return NULL;
    }
    struct roots *roots = g_new(struct roots, 1);
    *roots = (struct roots){
        services, layers, .known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, forget)};
    return roots;
}

void roots_free(struct roots *roots)
{
    if (roots) {
        root_release(roots->base);
        layers_free(roots->layers);
        g_hash_table_unref(roots->known);
        g_free(roots);
    }
}

struct layers *roots_layers(const struct roots *roots)
{
    return roots->layers;
}

static void note_failure(void *failure, const struct error *err)
{
    *(struct error *)failure = err ? *err : (struct error){0};
}

bool roots_found(struct roots *roots, const char *base_hex, struct error *err)
{
    struct error failure = {0};
    struct root *base =
        root_take(roots, (struct root_order){"", base_hex, true, NULL}, note_failure, &failure);
    while (!root_is_ready(base)) {
        event_base_loop(roots->services->base, EVLOOP_ONCE);
    }
    if (failure.kind != 0) {
        root_release(base);
        return error_set(err, failure.kind,
                         "unpack the base template (worker.base_tar must be a .tar.zst): %s",
                         failure.message);
    }
    root_release(roots->base);
    roots->base = base;
    layer_hold_exempt(base->hold);
    return true;
}
