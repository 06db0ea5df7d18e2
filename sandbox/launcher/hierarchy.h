/* The cgroup that the worker was started in. Everything that mayfly makes goes beneath it. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/base/error.h"

enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_CPU,
    CONTROLLER_CPUACCT,
    CONTROLLER_PIDS,
    CONTROLLER_COUNT,
};

#define V2_CONTROLLERS "+memory +cpu +pids"

/* On v2 there is one tree. On v1 there is one for each set of controllers mounted together. */
struct hierarchy {
    unsigned version;
    size_t tree_count;
    int trees[CONTROLLER_COUNT];
    int slot_homes[CONTROLLER_COUNT]; /* where each tree's slots go: in it, or in mayfly-jobs */
    size_t tree_of[CONTROLLER_COUNT];
    int freezer_tree;     /* v1: the freezer's, which only live sandboxes join; or -1 */
    bool vacated;         /* v2: its processes were moved into a leaf */
    int64_t cpu_millis;   /* what it allows, or the machine if that is less */
    int64_t memory_bytes; /* the same */
    int64_t processes;    /* for all jobs together: three quarters of the same */
};

/* Finds it, and makes it fit to have limited children. The error names the remedy. */
bool hierarchy_open(struct hierarchy *hierarchy, pid_t worker, struct error *err);

/* Puts it back as it was found, as far as that can be done. */
void hierarchy_close(struct hierarchy *hierarchy);
