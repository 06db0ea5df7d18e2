/*
 * Holds every process of a cgroup still, in a way that none can notice or undo. On v1 `dir_fd` is
 * of the freezer's tree, and a frozen process does not even die until it is thawed.
 */
#pragma once

#include "lib/base/error.h"

/* Blocks until all stand still, and gives up if `lifeline` hangs up. It may leave them frozen. */
bool freezer_halt(unsigned version, int dir_fd, int lifeline, struct error *err);

bool freezer_thaw(unsigned version, int dir_fd, struct error *err);
