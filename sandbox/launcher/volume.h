/*
 * A sandbox's disk: ext4 on a loop device on a sparse file that has no name. When its last mount
 * goes, for whatever reason, the device and the file go with it.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#include "lib/base/error.h"

/* From the keeper's folder. The job sees only what is in the upper layer. */
#define VOLUME_DIR "volume"
#define VOLUME_UPPER VOLUME_DIR "/upper"
#define VOLUME_WORK VOLUME_DIR "/work"

/* Start with {.size_class, .owner, .image_fd = -1}. */
struct volume {
    int64_t size_class;
    uid_t owner;
    int image_fd;
    int64_t image_bytes;  /* what it took on the host when it was new */
    int64_t limit_bytes;  /* what it is trimmed to, or 0 */
    uint64_t free_blocks; /* while it is empty */
    uint64_t free_inodes;
    struct volume_mark {
        bool is_reliable;
        struct timespec changed;           /* of the upper layer's top folder */
        uint64_t used_blocks, used_inodes; /* by the overlay itself */
    } mark;
};

/* Makes it empty: by wiping it if that is quick and complete, and else by making another. */
bool volume_reset(struct volume *volume, struct error *err);

/* Leaves room for exactly this much. It must be empty. */
bool volume_limit(struct volume *volume, int64_t bytes, struct error *err);

/* Notes how it stands, before a job may start. */
void volume_mark(struct volume *volume);

/* Whether nothing at all was written since the mark. */
bool volume_is_untouched(const struct volume *volume);

/* Fails if the host's disk is full or has broken the volume, so that a job's writes were lost. */
bool volume_check_host(const struct volume *volume, struct error *err);

void volume_clear(struct volume *volume);
