#include "sandbox/gvisor/cores.h"

#include <glob.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define PASSES_MAX 8

void cores_narrow(int64_t count)
{
    cpu_set_t all = {0};
    cpu_set_t few = {0};
    sched_getaffinity(0, sizeof all, &all);
    size_t here = (size_t)sched_getcpu();
    for (size_t step = 0; step < CPU_SETSIZE && CPU_COUNT(&few) < count; step++) {
        size_t core = (here + step) % CPU_SETSIZE;
        if (CPU_ISSET(core, &all)) {
            CPU_SET(core, &few);
        }
    }
    sched_setaffinity(0, sizeof few, &few);
}

/* Returns whether any was still tied. */
static bool widen_once(const cpu_set_t *all)
{
    glob_t threads = {0};
    bool has_found = false;
    glob("/proc/[0-9]*/task/*", GLOB_NOSORT, NULL, &threads);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        pid_t thread = (pid_t)strtol(strrchr(threads.gl_pathv[i], '/') + 1, NULL, 10);
        cpu_set_t its;
        if (sched_getaffinity(thread, sizeof its, &its) == 0 && !CPU_EQUAL(&its, all)) {
            has_found |= sched_setaffinity(thread, sizeof *all, all) == 0;
        }
    }
    globfree(&threads);
    return has_found;
}

/* A thread that is still tied may start another meanwhile. */
void cores_widen_all(void)
{
    cpu_set_t all = {0};
    sched_getaffinity(0, sizeof all, &all);
    for (int pass = 0; pass < PASSES_MAX && widen_once(&all); pass++) {
    }
}
