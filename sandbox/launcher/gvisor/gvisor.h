/*
 * The runtime `gvisor`. The job's root is the overlay that `namespace` would give it, on the same
 * volume, so saving and restoring are that runtime's. But the keeper's sandbox holds runsc, which
 * serves those files to a kernel of its own: see lib/wire/gvisor.h.
 */
#pragma once

#include "sandbox/launcher/driver.h"

extern const struct driver gvisor_driver;
