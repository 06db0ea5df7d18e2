/* Templates that have no name, and that no job can need any more. */
#include "state/templates.h"

#include "dispatcher/sweep/sweep.h"
#include "lib/base/cleanup.h"

struct template_sweep {
    struct sweep *sweep;
    struct shelf shelf;
    GHashTable *named, *layers;
    int64_t ended_ms;   /* the jobs that a mark from before this speaks for have ended */
    int64_t expired_ms; /* and those that had ended before this cannot be retried */
};

static bool keep_layers(const struct template_sweep *templates, const char *hex, struct error *err)
{
    CLEANUP(manifest_drop) struct manifest *manifest = template_get(templates->shelf, hex, err);
    for (size_t i = 0; manifest && i < json_array_size(manifest->layers); i++) {
        g_hash_table_add(templates->layers, g_strdup(digest_in(manifest_layer(manifest, i).blob)));
    }
    return manifest || err->kind == ERROR_NOT_FOUND;
}

static bool visit(void *context, const struct template_traces *traces, struct error *err)
{
    const struct template_sweep *templates = context;
    const char *hex = traces->digest.text;
    if (!sweep_may_go_on(templates->sweep, err)) {
        return false;
    }
    if (traces->uses->len > 0 || traces->idle_ms >= templates->expired_ms ||
        g_hash_table_contains(templates->named, hex)) {
        return keep_layers(templates, hex, err) &&
               template_settle(templates->shelf, traces, templates->ended_ms, err);
    }
    templates->sweep->objects++;
    return template_delete(templates->shelf, hex, err);
}

bool sweep_templates(struct sweep *sweep, const char *project, GHashTable *layers,
                     struct error *err)
{
    g_autoptr(GHashTable) named = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    /* One grace is for clocks, and the other is the time that a mark speaks for. */
    int64_t ended_ms = sweep->pending_ms - 2 * objects_grace_ms(sweep->settings);
    struct template_sweep templates = {sweep,    {sweep->store, project},
                                       named,    layers,
                                       ended_ms, ended_ms - sweep->settings->retention_ms};
    /* Names first: a template is marked before it loses its name, so one of the two shows it. */
    return templates_named(templates.shelf, named, err) &&
           templates_survey(templates.shelf, NULL, visit, &templates, err) &&
           steps_expire(templates.shelf, templates.expired_ms, err);
}
