/*
 * A guest's read-only drive. Each layer is an EROFS image, which the host's mkfs.erofs makes in a
 * helper sandbox when it is first needed. It lies in the layer's folder, and is evicted with that.
 */
#pragma once

#include "lib/wire/guest.h"
#include "sandbox/launcher/driver.h"

#define EROFS_PROGRAM "/usr/bin/mkfs.erofs"

struct disks {
    struct guest_order order;
    int images[GUEST_DISKS_MAX]; /* as many as the order has */
    int index_fd;                /* a VMDK descriptor, which puts them end to end */
};

/* While the keeper has no sandbox. Blocks until it has them all, or is no longer wanted. */
bool disks_open(struct disks *disks, struct keeper *keeper, const struct keeper_root *wanted,
                const struct filter *filter, struct error *err);
