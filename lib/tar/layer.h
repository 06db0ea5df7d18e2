/*
 * Layers, from one form to another. A stored layer is as in OCI: a tar archive in which
 * DIR/.wh.NAME deletes NAME from the layers below, and DIR/.wh..wh..opq hides all that they have in
 * DIR. On disk it is as overlayfs wants it: a device 0:0 for the first, and an attribute of DIR for
 * the second. A stored file whose own name starts with .wh. is told from those by an attribute.
 */
#pragma once

#include "lib/base/units.h"
#include "lib/tar/stream.h"

#define LAYER_MAX_BYTES (64 * GIB)
#define LAYER_MAX_MEMBERS 1000000

enum layer_change {
    LAYER_REPACK,       /* stored, to stored with zstd */
    LAYER_TO_OVERLAY,   /* stored, to a plain archive for the disk */
    LAYER_FROM_OVERLAY, /* the reverse, with zstd */
    LAYER_TO_FOLDER,    /* any archive, to a plain one of root's files that everybody can read */
};

/*
 * Keeps files, folders, links of both kinds, FIFOs, owners, modes, times, file capabilities, ACLs,
 * `user.` attributes and holes, which but for LAYER_TO_FOLDER take no room. Devices are left out.
 * ERROR_TOO_LARGE once the files would take more than `most_bytes` of disk, and else *bytes is
 * about what they take. May leave input unread.
 */
bool layer_rewrite(struct byte_source source, struct byte_sink sink, enum layer_change change,
                   int64_t most_bytes, int64_t *bytes, struct error *err);
