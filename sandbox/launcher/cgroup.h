/*
 * A slot's cgroups: mayfly-slot-N, with two leaves. `init` is small, and holds init and transfers.
 * `work` has the job's limits, so whatever a job does to its memory, init lives to report it.
 */
#pragma once

#include <poll.h>

#include "lib/wire/keeper.h"
#include "sandbox/launcher/hierarchy.h"

/* Each array has a descriptor for each tree of the hierarchy, or -1. */
struct cgroup {
    const struct hierarchy *hierarchy;
    unsigned slot_number;
    bool is_live; /* so `init` grows with the limits */
    int slot_dirs[CONTROLLER_COUNT];
    int init_dirs[CONTROLLER_COUNT];
    int init_doors[CONTROLLER_COUNT]; /* a process that writes "0" to these joins the leaf */
    int work_dirs[CONTROLLER_COUNT];
    int work_doors[CONTROLLER_COUNT];
    struct keeper_limits limits;   /* those in force; 0 for none */
    struct keeper_usage inherited; /* what earlier sandboxes left on the counters */
    int64_t weighed_millis;        /* the CPU limit that the slot's weight is for */
    int oom_fd;
    int freezer_dir; /* of a live sandbox, where the host has a freezer; or -1 */
};

/* Whether or not it fails, cgroup_destroy() is due. */
bool cgroup_create(struct cgroup *cgroup, const struct hierarchy *hierarchy, unsigned slot_number,
                   bool is_live, struct error *err);
void cgroup_destroy(struct cgroup *cgroup);

/* Readies `work` for another sandbox. No process may be left in it. */
bool cgroup_reset(struct cgroup *cgroup, struct error *err);

bool cgroup_limit(struct cgroup *cgroup, const struct keeper_limits *limits, struct error *err);
bool cgroup_measure(const struct cgroup *cgroup, struct keeper_usage *usage, struct error *err);

/* As freezer_halt() and freezer_thaw(), for init and all else. */
bool cgroup_freeze(const struct cgroup *cgroup, int lifeline, struct error *err);
bool cgroup_thaw(const struct cgroup *cgroup, struct error *err);

/* Counters that only grow. The second adds up the time for which each core was withheld. */
struct cpu_times {
    int64_t used_ns, throttled_ns;
};

bool cgroup_read_cpu(const struct cgroup *cgroup, struct cpu_times *times, struct error *err);

/* Gives the slot the share of busy cores that a CPU limit of `millis` has. */
bool cgroup_weigh(struct cgroup *cgroup, int64_t millis, struct error *err);

enum leaf {
    LEAF_INIT,
    LEAF_WORK,
};

/* As fork(), with these flags of clone(). On v2 the child is born in the leaf. */
pid_t cgroup_fork(const struct cgroup *cgroup, enum leaf leaf, uint64_t flags);

/* That child's first step: on v1, it moves there. */
bool cgroup_join(const struct cgroup *cgroup, enum leaf leaf, struct error *err);

/* Starts to watch for a lack of memory, or quiets the watch after it has fired. */
bool cgroup_watch_oom(struct cgroup *cgroup, struct error *err);

/* What to poll for that. It is a hint: only cgroup_measure() knows of kills. */
struct pollfd cgroup_oom_poll(const struct cgroup *cgroup);

/* Removes the cgroups of every slot that no keeper holds. */
void cgroup_sweep(const struct hierarchy *hierarchy, int locks_fd);
