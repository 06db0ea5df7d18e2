/* The runtime `namespace`: init itself is the first process of the keeper's sandbox. */
#pragma once

#include "sandbox/launcher/driver.h"

extern const struct driver namespace_driver;
