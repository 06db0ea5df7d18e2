/* One QEMU, as the only program of a keeper's sandbox beside the ferry to its guest. */
#pragma once

#include "sandbox/launcher/microvm/disks.h"

#define QEMU_PROGRAM "/usr/bin/qemu-system-x86_64"

/* What is the same for all the guests of a keeper. */
struct qemu {
    struct filter filter;
    struct disks disks;
    int64_t tsc_khz; /* only for emulation */
};

/* Also prepares the keeper's root. */
bool qemu_prepare(struct qemu *qemu, struct keeper *keeper, const struct keeper_root *wanted,
                  struct error *err);

/*
 * Boots a guest for keeper->limits on a new scratch disk. keeper->news_fd is then the socket to its
 * keeper, and *log_fd is as for a struct program.
 */
bool qemu_start(const struct qemu *qemu, struct keeper *keeper, int *log_fd, struct error *err);

/* Caps it from outside, with a little more than keeper->limits. Until it is armed, it may hurry. */
bool qemu_limit(struct keeper *keeper, struct error *err);
