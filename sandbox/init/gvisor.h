/* What init does for itself inside gVisor, since no keeper can reach in there. */
#pragma once

#include "sandbox/init/supervisor.h"

/*
 * Takes its order, and leaves the caller as a keeper would have started it: with the same
 * descriptors, capabilities and /dev. Then it says that it is ready. See lib/wire/gvisor.h.
 */
bool gvisor_settle(struct setting *setting, struct error *err);
