/* The last step of a run with `save_layer`: what its command changed becomes a blob. */
#include "lib/tar/layer.h"

#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "state/objects.h"
#include "worker/run/steps.h"

#define STORE_RETRY_MS SECOND_MS

static bool write_upload(void *upload, const void *data, size_t size, struct error *err)
{
    g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
    return upload_write(upload, bytes, err);
}

/* tar pads its archive, and fails if nobody reads that. */
static bool skip_padding(int fd, struct error *err)
{
    char padding[16 * KIB];
    return fd_read_full(fd, padding, sizeof padding, &(size_t){0}, err);
}

static void store_layer(void *context)
{
    struct run *run = context;
    struct transfer *transfer = &run->transfer;
    struct error *err = &transfer->thread_error;
    struct upload *upload = upload_new(run->services->store, run->ending.attempt.project,
                                       objects_grace_ms(run->services->settings));
    /* Only sparse files can be larger than the disk that holds them. */
    int64_t most_bytes = MIN(LAYER_MAX_BYTES, 2 * run->job->limits.disk_bytes + 64 * MIB);
    struct digest_hex digest;
    transfer->thread_failed =
        !layer_rewrite(byte_source_of(&transfer->fd), (struct byte_sink){write_upload, upload},
                       LAYER_FROM_OVERLAY, most_bytes, &(int64_t){0}, err) ||
        !skip_padding(transfer->fd, err) || !upload_commit(upload, &digest, err);
    if (!transfer->thread_failed) {
        g_snprintf(run->layer, sizeof run->layer, DIGEST_PREFIX "%s", digest.text);
    }
    upload_free(upload);
}

static void pack_changes(struct run *run);

static void on_layer(struct run *run, const struct error *err)
{
    if (err == &run->transfer.thread_error &&
        (err->kind == ERROR_UNAVAILABLE || err->kind == ERROR_SYSTEM)) {
        log_warning("job %s: store its layer: %s", run->job->id, err->message);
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
    int fd = sandbox_pack_changes(run->sandbox, transfer_task_done, run, &err);
    if (fd < 0) {
        run_break_off(run, err.message);
    } else {
        transfer_start(run, fd, store_layer, on_layer);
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
