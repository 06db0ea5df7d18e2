#include "worker/layers.h"

#include <zstd.h>

#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "state/objects.h"
#include "worker/sandbox/layer.h"

#define CHUNK_BYTES (256 * KIB)

struct layers {
    const struct worker_services *services;
    struct digest_hex
        ready; /* the layer that was last made ready: nearly always the one asked for */

    struct digest_hex wanted;
    struct layer_import *import;
    int fd;
    bool is_sending, is_unpacking;
    bool send_failed, unpack_failed;
    struct error send_error, unpack_error;
};

struct layers *layers_new(const struct worker_services *services)
{
    struct layers *layers = g_new0(struct layers, 1);
    layers->services = services;
    return layers;
}

void layers_free(struct layers *layers)
{
    g_free(layers);
}

bool layers_have(struct layers *layers, const char *digest)
{
    return g_str_equal(layers->ready.text, digest) ||
           launcher_has_layer(layers->services->host->launcher, digest);
}

bool layers_are_busy(const struct layers *layers)
{
    return layers->is_sending || layers->is_unpacking;
}

const struct error *layers_failure(const struct layers *layers)
{
    return layers->send_failed     ? &layers->send_error
           : layers->unpack_failed ? &layers->unpack_error
                                   : NULL;
}

static void keep_warm(struct layers *layers)
{
    json_auto_t *plain = json_pack("{ss}", "command", "true");
    CLEANUP(job_drop) struct job *usual = job_read(plain, TYPING_STRICT, &(struct error){0});
    const char *digest = layers->wanted.text;
    layers->ready = layers->wanted;
    sandbox_pool_keep_warm(layers->services->sandboxes, (struct layer_list){&digest, .count = 1},
                           &usual->limits, (size_t)layers->services->settings->worker.warm);
}

static bool inflate(ZSTD_DCtx *zstd, ZSTD_inBuffer packed, int fd, struct error *err)
{
    g_autofree void *buffer = g_malloc(CHUNK_BYTES);
    ZSTD_outBuffer plain;
    do {
        plain = (ZSTD_outBuffer){buffer, CHUNK_BYTES, 0};
        size_t status = ZSTD_decompressStream(zstd, &plain, &packed);
        if (ZSTD_isError(status)) {
            return error_set(err, ERROR_SYSTEM, "not zstd: %s", ZSTD_getErrorName(status));
        }
        /* tar stops reading at the archive's end, or at a fault that it reports itself. */
        if (!fd_write_all(fd, buffer, plain.pos, err) && err->errnum != EPIPE) {
            return false;
        }
    } while (packed.pos < packed.size || plain.pos == plain.size);
    return true;
}

static void free_zstd(ZSTD_DCtx **zstd)
{
    ZSTD_freeDCtx(*zstd);
}

static bool send_tar(struct blob_store *store, const char *digest, int fd, struct error *err)
{
    g_autofree char *key = layer_key(digest);
    CLEANUP(blob_reader_drop)
    struct blob_reader *reader = blob_reader_new(store, key, 0, BLOB_TO_END, err);
    CLEANUP(free_zstd) ZSTD_DCtx *zstd = ZSTD_createDCtx();
    CLEANUP(hasher_drop) struct hasher *hasher = hasher_new();
    g_autofree void *buffer = g_malloc(CHUNK_BYTES);
    for (size_t got = CHUNK_BYTES; got == CHUNK_BYTES;) {
        if (!reader || !blob_reader_read(reader, buffer, CHUNK_BYTES, &got, err) ||
            !inflate(zstd, (ZSTD_inBuffer){buffer, got, 0}, fd, err)) {
            return error_wrap(err, "%s", key);
        }
        hasher_add(hasher, buffer, got);
    }
    return g_str_equal(digest_to_hex(hasher_finish(hasher)).text, digest) ||
           error_set(err, ERROR_SYSTEM, "%s does not have the SHA-256 in its name", key);
}

static void send_layer(void *context)
{
    struct layers *layers = context;
    layers->send_failed =
        !send_tar(layers->services->store, layers->wanted.text, layers->fd, &layers->send_error);
}

static void settle(struct layers *layers)
{
    if (layers_are_busy(layers)) {
        return;
    }
    g_clear_pointer(&layers->import, layer_import_free);
    if (layers_failure(layers)) {
        log_warning("fetch a template: %s", layers_failure(layers)->message);
    } else {
        keep_warm(layers);
    }
}

static void on_sent(void *context)
{
    struct layers *layers = context;
    fd_close(&layers->fd);
    layers->is_sending = false;
    if (layers->send_failed) {
        layers->is_unpacking = false;
    } else {
        layer_import_commit(layers->import, 0);
    }
    settle(layers);
}

static void on_unpacked(void *context, const struct error *err)
{
    struct layers *layers = context;
    layers->is_unpacking = false;
    layers->unpack_failed = err != NULL;
    layers->unpack_error = err ? *err : (struct error){0};
    settle(layers);
}

void layers_fetch(struct layers *layers, const char *digest)
{
    if (layers_are_busy(layers)) {
        return;
    }
    *layers = (struct layers){layers->services, layers->ready, .fd = -1};
    g_strlcpy(layers->wanted.text, digest, sizeof layers->wanted.text);
    if (!layers_have(layers, digest)) {
        layers->import = layer_import_start(layers->services->sandboxes, digest, &layers->fd,
                                            on_unpacked, layers, &layers->unpack_error);
        layers->unpack_failed = !layers->import;
    }
    if (layers->import) {
        layers->is_sending = layers->is_unpacking = true;
        pool_run(layers->services->threads, send_layer, on_sent, layers);
    }
    settle(layers);
}
