/*
 * Lets a job that has all its CPU give way to those that do not. The kernel shares each core by
 * weight alone, so one with many threads would take a part of every core until its quota ran out,
 * from neighbours who cannot make that up later.
 */
#pragma once

#include "sandbox/launcher/cgroup.h"

/* Starts zeroed for each job. */
struct governor {
    int64_t due_ms; /* when it wants its next look; the keeper sets the first */
    int64_t looked_ms;
    struct cpu_times times;
    bool is_yielding;
};

#define GOVERNOR_LOOK_MS 200

bool governor_look(struct governor *governor, struct cgroup *cgroup, int64_t now_ms,
                   struct error *err);
