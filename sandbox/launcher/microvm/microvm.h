/*
 * The runtime `microvm`. The keeper's sandbox holds QEMU, whose guest has a keeper of its own that
 * makes the job's sandbox: see sandbox/guest/main.c. Requests are passed on to that one, and its
 * answers passed back if they are due and well formed. The deadline and the caps are kept out here.
 */
#pragma once

#include "sandbox/launcher/driver.h"

extern const struct driver microvm_driver;
