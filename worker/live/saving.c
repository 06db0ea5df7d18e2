#include "worker/live/saving.h"

#include "lib/base/cleanup.h"
#include "lib/tar/layer.h"
#include "worker/live/savings.h"
#include "worker/sandbox/layer.h"
#include "worker/templates/store.h"

struct request {
    enum saving_kind kind;
    saving_done *done;
    void *context;
};

/* One sandbox's. It works in rounds, each for all the requests that came before its freeze. */
struct saving {
    const struct worker_services *services;
    struct live *live; /* NULL once the ties are cut */
    struct tie *tie;
    GQueue waiting, served;
    bool is_busy; /* it has asked for a turn, and not ended it */
    bool is_held; /* by a pause */

    /* Of the round */
    struct sandbox *helper; /* NULL once its part is over */
    bool is_storing;
    struct error failure; /* the first; of kind 0 for none */

    /* The thread's, while it stores */
    struct project *project;
    struct manifest *parent;
    int fd;
    struct digest_hex template;
    bool is_stored;
    struct error store_error;
};

static void begin_round(void *context);

/* Decides what comes after a change, and may free it. */
static void proceed(struct saving *saving)
{
    struct savings *savings = saving->services->savings;
    if (saving->is_busy) {
        return;
    }
    if (saving->waiting.length > 0) {
        saving->is_busy = true;
        turns_ask(savings->outward, begin_round, saving);
    } else if (!saving->live || !saving->is_held) {
        g_hash_table_remove(savings->by_sandbox, saving->live);
        live_untie(saving->tie);
        project_drop(&saving->project);
        manifest_drop(&saving->parent);
        g_free(saving);
    }
}

static void end_round(struct saving *saving)
{
    if (saving->helper || saving->is_storing) {
        return;
    }
    const struct error *err = saving->failure.kind != 0 ? &saving->failure : NULL;
    for (const GList *link = saving->served.head; link && !err; link = link->next) {
        saving->is_held |= ((const struct request *)link->data)->kind == SAVING_PAUSE;
    }
    if (saving->live && !saving->is_held) {
        sandbox_thaw(saving->live->sandbox);
    }
    while (saving->served.length > 0) {
        g_autofree struct request *request = g_queue_pop_head(&saving->served);
        request->done(request->context, err ? NULL : &saving->template, err);
    }
    saving->is_busy = false;
    turns_end(saving->services->savings->outward);
    proceed(saving);
}

/* When the helper or the thread fails, so does the other, for that reason. */
static void note_failure(struct saving *saving, const struct error *err)
{
    if (err && saving->failure.kind == 0) {
        saving->failure = *err;
    }
}

static void store(void *context)
{
    struct saving *saving = context;
    struct error *err = &saving->store_error;
    struct shelf shelf = {saving->services->store, saving->project->name};
    struct stored_layer layer;
    CLEANUP(manifest_drop)
    struct manifest *manifest =
        layer_store(shelf, saving->services->settings, saving->fd, LAYER_MAX_BYTES, &layer, err)
            ? manifest_add_snapshot(saving->parent, layer.blob, layer.size, err)
            : NULL;
    saving->is_stored = manifest && template_put(shelf, manifest, &saving->template, err);
}

static void on_stored(void *context)
{
    struct saving *saving = context;
    fd_close(&saving->fd);
    saving->is_storing = false;
    note_failure(saving, saving->is_stored ? NULL : &saving->store_error);
    end_round(saving);
}

static void on_packed(void *context, const struct error *err)
{
    struct saving *saving = context;
    note_failure(saving, err);
    g_clear_pointer(&saving->helper, sandbox_release);
    end_round(saving);
}

static void on_helper_ready(void *context)
{
    struct saving *saving = context;
    struct error err;
    saving->fd = sandbox_pack_changes(saving->helper, true, on_packed, saving, &err);
    if (saving->fd < 0) {
        on_packed(saving, &err);
        return;
    }
    saving->is_storing = true;
    pool_run(turns_threads(saving->services->savings->outward), store, on_stored, saving);
}

static void on_helper_lost(void *saving, bool lease_expired, const struct error *err)
{
    (void)lease_expired;
    on_packed(saving, err);
}

static void begin_round(void *context)
{
    static const struct sandbox_events events = {on_helper_ready, .lost = on_helper_lost};
    struct saving *saving = context;
    saving->served = saving->waiting;
    saving->waiting = (GQueue)G_QUEUE_INIT;
    saving->failure = (struct error){0};
    if (saving->live) {
        saving->helper = layer_export_start(saving->live->sandbox, &events, saving);
    }
    end_round(saving);
}

static void on_cut(void *context, const struct error *why)
{
    struct saving *saving = context;
    g_hash_table_remove(saving->services->savings->by_sandbox, saving->live);
    saving->live = NULL;
    saving->tie = NULL;
    g_queue_clear_full(&saving->waiting, g_free);
    g_queue_clear_full(&saving->served, g_free);
    if (saving->helper) {
        on_packed(saving, why);
    } else {
        proceed(saving);
    }
}

static struct saving *saving_of(const struct live *live)
{
    return g_hash_table_lookup(live->services->savings->by_sandbox, live);
}

static struct saving *saving_new(struct live *live)
{
    struct saving *saving = g_new(struct saving, 1);
    *saving =
        (struct saving){live->services, live, live_tie(live, on_cut, saving),
                        .project = project_hold(live->project),
                        .parent = manifest_hold((struct manifest *)root_manifest(live->root))};
    g_hash_table_insert(live->services->savings->by_sandbox, live, saving);
    return saving;
}

void saving_start(struct live *live, enum saving_kind kind, saving_done *done, void *context)
{
    struct saving *saving = saving_of(live) ?: saving_new(live);
    struct request request = {kind, done, context};
    g_queue_push_tail(&saving->waiting, g_memdup2(&request, sizeof request));
    proceed(saving);
}

void saving_thaw(struct live *live)
{
    struct saving *saving = saving_of(live);
    if (!saving || !saving->is_held) {
        return;
    }
    saving->is_held = false;
    /* A round that is under way thaws it at its end. */
    if (!saving->helper && !saving->is_storing) {
        sandbox_thaw(live->sandbox);
    }
    proceed(saving);
}
