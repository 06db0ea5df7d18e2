/*
 * The runtime `gvisor` has three parts: the keeper's driver; mayfly-gvisor, which tends runsc in
 * the keeper's sandbox; and init's first steps, inside gVisor. sandbox/gvisor/config.json repeats
 * the paths.
 */
#pragma once

#include "lib/base/units.h"
#include "lib/wire/keeper.h"

#define RUNSC_PROGRAM "/usr/bin/runsc"

/* gVisor shares the job's cgroup, which has this much more than the job's limit. */
#define GVISOR_MEMORY_BYTES (48 * MIB)

#define GVISOR_ROOT "/guest"        /* the job's root, in the keeper's sandbox */
#define GVISOR_BUNDLE "/tmp"        /* the only other folder there that can be written */
#define GVISOR_INIT "/.mayfly-init" /* in the job's root */

/*
 * The keeper's first message to mayfly-gvisor, which carries init's channel. The answers are
 * KEEPER_GATEWAY with the link, if there is to be one, and KEEPER_READY. After that each
 * keeper_request gets a KEEPER_MEASURED, in which only refused_forks is set.
 *
 * Init starts with the channel as descriptor 0. It reads this order from descriptor 1, and answers
 * there with one byte.
 */
struct gvisor_order {
    int64_t cores, memory_bytes, processes;
    bool has_network, has_lanes, is_live;
};
