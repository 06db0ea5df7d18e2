/* The root that runsc runs in: the host's /usr, with the job's root as one folder of it. */
#pragma once

#include "sandbox/launcher/root.h"

#define CASING_PRELOAD "/mayfly-stat.so" /* in the launcher's root */

/* In the keeper, after root_prepare(). */
bool casing_prepare(struct root *root, bool has_network, struct error *err);

/* In place of root_enter(). */
bool casing_enter(const struct root *root, struct error *err);
