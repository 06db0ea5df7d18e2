/*
 * A lane's own part of a sandbox: a user, and mount and IPC namespaces in which all that it can
 * write to is its alone. /proc hides the processes of other users.
 */
#pragma once

#include <sys/types.h>

#include "sandbox/init/reporter.h"

struct lane;

/* How a kernel keeps lanes apart. */
struct lane_walls {
    /* In the shepherd, before it forks: sees to it that the lane's orphans can be waited for. */
    bool (*fence)(const struct lane *lane, struct error *err);

    /* Gives the caller a view of the root, and mounts, of its own. Its working directory stays. */
    bool (*enter)(const struct lane *lane, struct error *err);

    /* Whether the path leads, within the template, to a file of this S_IFMT type. */
    bool (*is_in_template)(const char *path, mode_t type);

    /* When the lane's own folders are mounted: what else it needs, or NULL. */
    bool (*seal)(struct error *err);
};

extern const struct lane_walls linux_walls;

struct lane {
    const struct lane_walls *walls;
    char name[LANE_NAME_MAX + 1];
    uid_t id, shepherd_id;
    char user[24];   /* for account_assume() */
    char folder[32]; /* holds its `job`, `tmp` and so on, where no lane can look */
    char pipe[32];   /* for its progress */
};

struct lanes {
    const struct lane_walls *walls;
    size_t count;
    struct lane all[LANES_MAX];
};

/* In init: adds a lane, and opens its reporter. NULL on failure. */
const struct lane *lanes_add(struct lanes *lanes, const char *name, struct reporter *reporter,
                             struct error *err);

/* In its first process, before account_assume(). ERROR_INVALID if the job's disk is full. */
bool lane_enter(const struct lane *lane, struct error *err);
