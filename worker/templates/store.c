#include "worker/templates/store.h"

#include "lib/base/fd.h"
#include "lib/tar/layer.h"

struct storing {
    struct upload *upload;
    int64_t size;
};

static bool write_upload(void *context, const void *data, size_t size, struct error *err)
{
    struct storing *storing = context;
    g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
    storing->size += (int64_t)size;
    return upload_write(storing->upload, bytes, err);
}

/* tar pads its archive, and fails if nobody reads that. */
static bool skip_padding(int fd, struct error *err)
{
    char padding[16 * KIB];
    return fd_read_full(fd, padding, sizeof padding, &(size_t){0}, err);
}

bool layer_store(struct shelf shelf, const struct settings *settings, int fd, int64_t most_bytes,
                 struct stored_layer *layer, struct error *err)
{
    struct storing storing = {upload_new(shelf.store, shelf.project, objects_grace_ms(settings)),
                              0};
    struct digest_hex digest;
    bool is_stored = layer_rewrite(byte_source_of(&fd), (struct byte_sink){write_upload, &storing},
                                   LAYER_FROM_OVERLAY, most_bytes, &(int64_t){0}, err) &&
                     skip_padding(fd, err) && upload_commit(storing.upload, &digest, err);
    if (is_stored) {
        g_snprintf(layer->blob, sizeof layer->blob, DIGEST_PREFIX "%s", digest.text);
        layer->size = storing.size;
    }
    upload_free(storing.upload);
    return is_stored;
}
