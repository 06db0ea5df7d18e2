/* The way back of saving.h. One step at a time is out, so it is freed when that returns. */
#include "lib/base/cleanup.h"
#include "state/templates.h"
#include "worker/live/saving.h"
#include "worker/live/savings.h"
#include "worker/templates/fetch.h"

struct restoring {
    const struct worker_services *services;
    struct live *live; /* NULL once the ties are cut */
    struct tie *tie;
    void (*done)(void *context, const struct error *err);
    void *context;
    struct fetch *fetch;
    bool is_restarting;

    /* The thread's, while it reads the manifest */
    struct digest_hex template;
    struct layer_origin origin;
    bool is_found;
    struct error err;
};

static void finish(struct restoring *owned, const struct error *cause)
{
    g_autofree struct restoring *restoring = owned;
    turns_end(restoring->services->savings->inward);
    live_untie(restoring->tie);
    struct error err = cause ? *cause : (struct error){0};
    if (cause) {
        error_record_context(&err, "bring back the sandbox's files");
    }
    if (restoring->live) {
        restoring->done(restoring->context, cause ? &err : NULL);
    }
}

static void on_restarted(void *restoring)
{
    finish(restoring, NULL);
}

static void on_fetched(void *context, int64_t bytes, const struct error *err)
{
    (void)bytes;
    struct restoring *restoring = context;
    restoring->fetch = NULL;
    if (err || !restoring->live) {
        finish(restoring, err);
        return;
    }
    restoring->is_restarting = true;
    sandbox_restart(restoring->live->sandbox, on_restarted, restoring);
}

static void find_layer(void *context)
{
    struct restoring *restoring = context;
    struct layer_origin *origin = &restoring->origin;
    struct shelf shelf = {restoring->services->store, origin->project};
    CLEANUP(manifest_drop)
    struct manifest *manifest = template_get(shelf, restoring->template.text, &restoring->err);
    restoring->is_found = manifest != NULL;
    if (manifest) {
        struct template_layer top = manifest_layer(manifest, json_array_size(manifest->layers) - 1);
        g_strlcpy(origin->digest.text, digest_in(top.blob), sizeof origin->digest.text);
    }
}

static void on_found(void *context)
{
    struct restoring *restoring = context;
    const struct worker_services *services = restoring->services;
    if (restoring->live && restoring->is_found) {
        restoring->fetch =
            fetch_into(services, turns_threads(services->savings->inward), &restoring->origin,
                       restoring->live->sandbox, on_fetched, restoring, &restoring->err);
    }
    if (!restoring->fetch) {
        finish(restoring, &restoring->err);
    }
}

static void begin(void *context)
{
    struct restoring *restoring = context;
    if (restoring->live) {
        pool_run(turns_threads(restoring->services->savings->inward), find_layer, on_found,
                 restoring);
    } else {
        finish(restoring, NULL);
    }
}

static void on_cut(void *context, const struct error *why)
{
    struct restoring *restoring = context;
    restoring->live = NULL;
    restoring->tie = NULL;
    if (restoring->fetch) {
        fetch_cancel(restoring->fetch);
    } else if (restoring->is_restarting) {
        finish(restoring, why);
    }
}

void saving_restore(struct live *live, const char *template_hex,
                    void (*done)(void *context, const struct error *err), void *context)
{
    struct restoring *restoring = g_new(struct restoring, 1);
    *restoring = (struct restoring){live->services, live,    live_tie(live, on_cut, restoring),
                                    done,           context, .origin.form = FORM_LAYER};
    g_strlcpy(restoring->template.text, template_hex, sizeof restoring->template.text);
    g_strlcpy(restoring->origin.project, live->project->name, sizeof restoring->origin.project);
    turns_ask(live->services->savings->inward, begin, restoring);
}
