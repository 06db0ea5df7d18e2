/*
 * A keeper: a child of the launcher that holds one slot, and makes one sandbox after another in it.
 * All that is slow or can hang happens here, where it holds up no other sandbox.
 */
#pragma once

#include "sandbox/launcher/filter.h"
#include "sandbox/launcher/hierarchy.h"

/* What the launcher prepares once for all its keepers. */
struct host {
    struct hierarchy hierarchy;
    struct filter filter, lane_filter;
    int locks_fd;
    int lifeline; /* a socket that hangs up when the launcher stops or dies */
};

/*
 * Occupies the descriptors that init is to find its cgroup's files at, so that nothing else is ever
 * opened there. Call it first of all, with only 0 to 3 open.
 */
bool keeper_reserve_descriptors(struct error *err);

/* Serves the worker at `socket` until it or the lifeline hangs up, and leaves nothing behind. */
void keeper_serve(const struct host *host, int socket);
