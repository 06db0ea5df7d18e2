/* The runtime `namespace`: init itself is the first process of the keeper's sandbox. */
#pragma once

#include "sandbox/launcher/driver.h"

extern const struct driver namespace_driver;

/* Mounts the overlay for the next sandbox, on a volume that is empty or was seeded. */
bool namespace_ready_root(struct keeper *keeper, struct error *err);
