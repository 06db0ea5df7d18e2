/* The birth of a sandbox: from a fork of its keeper to the exec of its first process. */
#pragma once

#include "sandbox/launcher/cgroup.h"
#include "sandbox/launcher/filter.h"
#include "sandbox/launcher/program.h"
#include "sandbox/launcher/root.h"

struct blueprint {
    const struct slot *slot;
    const struct root *root;
    const struct cgroup *cgroup;
    const struct filter *filter;
    const struct program *program; /* NULL for mayfly-init */
};

/*
 * Blocks until that runs with `channel_fd` as descriptor 3. It is borrowed, or -1 for none. Whether
 * or not that fails, *pid is then a child to kill and wait for, or 0. Its death is the death of the
 * whole sandbox.
 */
bool spawn_sandbox(const struct blueprint *blueprint, int channel_fd, pid_t *pid,
                   struct error *err);
