/* The processes below this one, as /proc shows them. */
#pragma once

#include <stdbool.h>

/* One that is born meanwhile may be missed. */
void descendants_signal(int signal);

/*
 * For a kernel that has no subreapers, as an older gVisor: gives the caller a mark that all its
 * descendants inherit, by which even orphans are found. Sets errno.
 */
bool descendants_brand(void);
void descendants_signal_branded(int signal);
