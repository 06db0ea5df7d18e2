/* What a guest's first process makes of its initramfs: a home that a keeper can work in. */
#pragma once

#include "lib/wire/guest.h"

/* Mounts the kernel's filesystems and loads the modules. Returns the line to the host, or -1. */
int boot_start(struct error *err);

/* Sets the clock, and mounts each layer where a keeper looks for it. */
bool boot_finish(const struct guest_order *order, struct error *err);

/* The device that may be written to, or the other. */
const char *boot_drive(bool is_writable);
