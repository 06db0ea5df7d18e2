/* The birth of a sandbox: from a fork of its keeper to the exec of mayfly-init. */
#pragma once

#include "sandbox/launcher/cgroup.h"
#include "sandbox/launcher/filter.h"
#include "sandbox/launcher/root.h"

struct blueprint {
    const struct slot *slot;
    const struct root *root;
    const struct cgroup *cgroup;
    const struct filter *filter;
};

/*
 * Blocks until init runs with `channel_fd`, which is borrowed. Whether or not that fails, *pid is
 * then a child to kill and wait for, or 0. Its death is the death of the whole sandbox.
 */
bool spawn_sandbox(const struct blueprint *blueprint, int channel_fd, pid_t *pid,
                   struct error *err);
