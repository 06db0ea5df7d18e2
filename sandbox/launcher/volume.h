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
    const char *device; /* in a guest: a drive to use as it is, once, in place of a file */
    int image_fd;
    int64_t image_bytes;  /* what it took on the host when it was new */
    int64_t limit_bytes;  /* what it is trimmed to, or 0 */
    int64_t trim_bytes;   /* by how much */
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

/* Makes a new file, formatted, and mounts nothing: it is for a guest. */
bool volume_make_image(struct volume *volume, struct error *err);

/* Leaves room for exactly this much. It must be empty. */
bool volume_limit(struct volume *volume, int64_t bytes, struct error *err);

/*
 * The same files can take a little more room when they are written anew. So the limit is lifted
 * while saved ones come back, and then takes what it took before, or all that is left.
 */
bool volume_lift_limit(struct error *err);
bool volume_lower_limit(const struct volume *volume, struct error *err);

/* How much of the limit is used. */
bool volume_measure(const struct volume *volume, int64_t *bytes, struct error *err);

/* Notes how it stands, before a job may start. */
void volume_mark(struct volume *volume);

/* Whether nothing at all was written since the mark. */
bool volume_is_untouched(const struct volume *volume);

/* Fails if the host's disk is full or has broken the volume, so that a job's writes were lost. */
bool volume_check_host(const struct volume *volume, struct error *err);

void volume_clear(struct volume *volume);
