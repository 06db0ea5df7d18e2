/*
 * What a microVM's keeper says to the one in its guest, beyond what a worker says to any. The guest
 * begins with KEEPER_BOOTED, and is answered with a guest_order and a keeper_open.
 */
#pragma once

#include <time.h>

#include "lib/base/units.h"
#include "lib/wire/keeper.h"

#define GUEST_DISKS_MAX (LAYERS_MAX + MOUNTS_MAX)

struct guest_order {
    struct timespec now;
    uint32_t disk_count;
    struct guest_disk {
        char digest[LAYER_DIGEST_LENGTH + 1];
        int64_t bytes;
    } disks[GUEST_DISKS_MAX]; /* EROFS images of layers, end to end on its read-only drive */
};

/* A guest's memory for a job with this limit: its kernel and init need some of their own. */
static inline int64_t guest_ram_bytes(int64_t memory_bytes)
{
    return (memory_bytes + memory_bytes / 32 + 128 * MIB) / MIB * MIB;
}

/* The most that it takes of the host's: with QEMU itself, its page tables and the gateway. */
static inline int64_t guest_host_bytes(int64_t memory_bytes)
{
    return guest_ram_bytes(memory_bytes) + memory_bytes / 128 + 192 * MIB;
}
