/* What the launcher prepares once for all its keepers. */
#pragma once

#include "lib/base/runtime.h"
#include "lib/wire/keeper.h"
#include "sandbox/launcher/filter.h"
#include "sandbox/launcher/hierarchy.h"

struct driver;

struct host {
    struct launcher_settings settings;
    struct hierarchy hierarchy;
    struct filter filter, lane_filter;
    int locks_fd;
    int lifeline; /* a socket that hangs up when the launcher stops or dies */

    /* In a microVM: the gateway is outside, and the volume is a drive that is formatted already. */
    bool is_guest;
    const char *scratch_device;
};

/*
 * Sheds all that the parent passed on but descriptors 0 to 3, and occupies the next few, at which
 * init is to find its cgroup's files. Then it fills in the hierarchy, the filters and the locks.
 */
bool host_prepare(struct host *host, struct error *err);

/* Lets each runtime of the settings furnish the launcher's root: see home_enter(). */
bool host_furnish(const struct host *host, int programs_fd, struct error *err);

/* NULL unless the settings name it. Helpers need `namespace`, so that is always there. */
const struct driver *host_driver(const struct host *host, uint32_t runtime);
