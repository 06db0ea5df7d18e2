/* What every guest boots from, in the launcher's root. */
#pragma once

#include "lib/wire/keeper.h"

#define KIT_PROGRAM "/mayfly-guest"
#define KIT_KERNEL "/kernel"
#define KIT_INITRAMFS "/initramfs"

/*
 * As a driver's furnish(). Copies the kernel and initramfs that scripts/make-guest made, and adds
 * this build's programs to the latter, so that an upgrade of mayfly needs no new one.
 */
bool kit_furnish(const struct launcher_settings *settings, int programs_fd, struct error *err);
