/*
 * The machine as a job sees it in /proc and /sys: as large as its limits, and with nothing about
 * the host or other jobs. Init answers the system calls that ask the same, from these files.
 */
#pragma once

#include "lib/wire/keeper.h"

struct view {
    uint64_t present_masks; /* which rows of the table of masks this kernel's /proc has */
    int64_t cores;          /* what the files say; 0 at first */
    int64_t memory_bytes;
};

/* In the keeper's folder, once that is laid out. */
bool view_prepare(struct view *view, struct error *err);

/* Rewrites the files. A sandbox that exists already sees the change. */
bool view_limit(struct view *view, int64_t cpu_millis, int64_t memory_bytes, struct error *err);

/* In a sandbox's first process, whose working directory is to become its root. */
bool view_mount(const struct view *view, bool hides_other_users, struct error *err);

/* Draws a boot id, and shows it in place of the host's. The second is as view_mount(), after it. */
bool view_boot(struct error *err);
bool view_mount_boot(struct error *err);
