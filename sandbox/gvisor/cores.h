/*
 * gVisor shows a job as many cores as it may itself use when it starts, and nothing but a cgroup of
 * its own tells it otherwise. So it starts on a few, and is then given all.
 */
#pragma once

#include <stdint.h>

/* Ties the caller, and what it starts, to so many cores. */
void cores_narrow(int64_t count);

/* Lets every thread of the sandbox use the cores that the caller may. */
void cores_widen_all(void);
