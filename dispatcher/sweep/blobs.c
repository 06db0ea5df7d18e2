/* Blobs that no job can need any more, and copies that a newer one has replaced. */
#include "dispatcher/sweep/sweep.h"
#include "state/objects.h"
#include "state/schedules.h"

/* No attempt reads a copy for longer: a job's timeout is a day at most. */
#define LONGEST_READ_MS (2 * DAY_MS)

struct blob_sweep {
    struct sweep *sweep;
    int64_t expired_ms;  /* a copy from before this is of no use to any job */
    int64_t replaced_ms; /* nobody still reads a copy that was replaced before this */
    GHashTable *layers;  /* the digests of those that templates and schedules hold */
    struct copy newest;  /* of the blob that is being listed; no project before the first */
};

static bool discard(struct sweep *sweep, const struct copy *copy, struct error *err)
{
    if (!copy_delete(sweep->store, copy, err)) {
        return false;
    }
    sweep->objects++;
    return true;
}

static bool visit_copy(void *context, const struct copy *copy, struct error *err)
{
    struct blob_sweep *blobs = context;
    if (!sweep_may_go_on(blobs->sweep, err)) {
        return false;
    }
    if (copy->made_ms < blobs->expired_ms &&
        !g_hash_table_contains(blobs->layers, copy->digest.text)) {
        return discard(blobs->sweep, copy, err);
    }
    if (copy->made_ms >= blobs->replaced_ms) {
        return true;
    }
    struct copy other = blobs->newest;
    bool has_rival = other.project && g_str_equal(other.digest.text, copy->digest.text);
    if (has_rival && copy_is_newer(&other, copy)) {
        return discard(blobs->sweep, copy, err);
    }
    blobs->newest = *copy;
    return !has_rival || discard(blobs->sweep, &other, err);
}

static bool visit_pending(void *context, const struct copy *copy, struct error *err)
{
    const struct sweep *sweep = context;
    return sweep_may_go_on(sweep, err) &&
           (copy->made_ms >= sweep->now_ms - 2 * objects_grace_ms(sweep->settings) ||
            pending_settle(sweep->store, copy, err));
}

bool sweep_blobs(struct sweep *sweep, struct error *err)
{
    int64_t grace_ms = objects_grace_ms(sweep->settings);
    struct blob_sweep blobs = {
        .sweep = sweep,
        /* One grace is for clocks. The other is for an upload that found this copy fresh. */
        .expired_ms = sweep->pending_ms - sweep->settings->blob_retention_ms - 2 * grace_ms,
        .replaced_ms = MAX(sweep->pending_ms, sweep->now_ms - LONGEST_READ_MS) - grace_ms,
    };
    for (char **project = sweep->projects; *project; project++) {
        blobs.newest.project = NULL;
        g_autoptr(GHashTable) layers = blobs.layers =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        if (!sweep_templates(sweep, *project, layers, err) ||
            !schedules_keep_blobs(sweep->redis, *project, sweep->pending_ms - 2 * grace_ms, layers,
                                  err) ||
            !copies_list(sweep->store, *project, visit_copy, &blobs, err) ||
            !pending_list(sweep->store, *project, visit_pending, sweep, err)) {
            return false;
        }
    }
    return true;
}
