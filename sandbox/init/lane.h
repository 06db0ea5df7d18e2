/*
 * A lane's own part of a sandbox: a user, and mount and IPC namespaces in which all that it can
 * write to is its alone. /proc hides the processes of other users.
 */
#pragma once

#include <sys/types.h>

#include "sandbox/init/reporter.h"

struct lane {
    char name[LANE_NAME_MAX + 1];
    uid_t id, shepherd_id;
    char user[24];   /* for account_assume() */
    char folder[32]; /* holds its `job`, `tmp` and so on, where no lane can look */
    char pipe[32];   /* for its progress */
};

struct lanes {
    size_t count;
    struct lane all[LANES_MAX];
};

/* In init: adds a lane, and opens its reporter. NULL on failure. */
const struct lane *lanes_add(struct lanes *lanes, const char *name, struct reporter *reporter,
                             struct error *err);

/* In its first process, before account_assume(). ERROR_INVALID if the job's disk is full. */
bool lane_enter(const struct lane *lane, struct error *err);
