/* The last step of a run with `save_layer`: what its command changed becomes a blob. */
#include "lib/tar/layer.h"

#include "worker/run/steps.h"
#include "worker/templates/store.h"

#define STORE_RETRY_MS SECOND_MS

static void store_layer(void *context)
{
    struct run *run = context;
    struct transfer *transfer = &run->transfer;
    struct shelf shelf = {run->services->store, run->ending.attempt.project};
    /* Only sparse files can be larger than the disk that holds them. */
    int64_t most_bytes = MIN(LAYER_MAX_BYTES, 2 * run->job->limits.disk_bytes + 64 * MIB);
    struct stored_layer layer;
    transfer->thread_failed = !layer_store(shelf, run->services->settings, transfer->fd, most_bytes,
                                           &layer, &transfer->thread_error);
    if (!transfer->thread_failed) {
        g_strlcpy(run->layer, layer.blob, sizeof run->layer);
    }
}

static void pack_changes(struct run *run);

static void on_layer(struct run *run, const struct error *err)
{
    if (err == &run->transfer.thread_error &&
        (err->kind == ERROR_UNAVAILABLE || err->kind == ERROR_SYSTEM)) {
        run_warn(run, "store the job's layer: %s", err->message);
        run_after(run, STORE_RETRY_MS, pack_changes);
        return;
    }
    if (err) {
        *run->layer = '\0';
        judgement_add(&run->judgement, REASON_OUTPUT_FAILED, "save_layer: %s", err->message);
    }
    run_finish(run);
}

static void pack_changes(struct run *run)
{
    struct error err;
    int fd = sandbox_pack_changes(run->sandbox, false, transfer_task_done, run, &err);
    if (fd < 0) {
        run_break_off(run, err.message);
    } else {
        transfer_start_outward(run, fd, store_layer, on_layer);
    }
}

static void on_exposed(void *run)
{
    pack_changes(run);
}

void run_save_layer(struct run *run)
{
    sandbox_expose_changes(run->sandbox, on_exposed, run);
}
