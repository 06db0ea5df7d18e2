/* Brings what a sandbox has changed to the object store, as a layer. */
#pragma once

#include "state/templates.h"

struct stored_layer {
    char blob[sizeof DIGEST_PREFIX + sizeof(struct digest_hex)];
    int64_t size;
};

/*
 * Reads the stream of sandbox_pack_changes() from `fd`, and blocks. ERROR_TOO_LARGE if its files
 * take more than `most_bytes`.
 */
bool layer_store(struct shelf shelf, const struct settings *settings, int fd, int64_t most_bytes,
                 struct stored_layer *layer, struct error *err);
