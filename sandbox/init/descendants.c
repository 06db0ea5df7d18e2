#include "sandbox/init/descendants.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#include "lib/base/cleanup.h"

/* The kernel's PID_MAX_LIMIT. A set has a bit for each, and only the pages in use cost anything. */
#define PID_LIMIT (4 * 1024 * 1024)

/* A child is listed after its parent, unless pids have wrapped round. */
#define PASSES_MAX 4

/* So many times a kill goes after those that were born meanwhile. */
#define SWEEPS_MAX 32

enum stat_field {
    STAT_PARENT = 4,
    STAT_RSS_LIMIT = 25,
};

static bool has(const uint8_t *set, long pid)
{
    return pid > 0 && pid < PID_LIMIT && (set[pid / 8] & 1U << pid % 8);
}

static void add(uint8_t *set, long pid)
{
    set[pid / 8] |= (uint8_t)(1U << pid % 8);
}

/* 0 after the last. */
static long next_process(DIR *proc)
{
    for (const struct dirent *entry; (entry = readdir(proc));) {
        long pid = strtol(entry->d_name, NULL, 10);
        if (pid > 0 && pid < PID_LIMIT) {
            return pid;
        }
    }
    return 0;
}

/* A number in /proc/PID/stat, or 0. A process chooses its name, which is field 2. */
static long read_field(DIR *proc, long pid, enum stat_field field)
{
    char path[32];
    char text[512] = "";
    snprintf(path, sizeof path, "%ld/stat", pid);
    AUTO_CLOSE int fd = openat(dirfd(proc), path, O_RDONLY | O_CLOEXEC);
    const char *at = read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    for (unsigned passed = 2; at && passed < field; passed++) {
        at = strchr(at + 1, ' ');
    }
    return at ? strtol(at, NULL, 10) : 0;
}

/* Returns whether it found any. */
static bool add_children(DIR *proc, uint8_t *family)
{
    bool has_grown = false;
    rewinddir(proc);
    for (long pid; (pid = next_process(proc));) {
        if (!has(family, pid) && has(family, read_field(proc, pid, STAT_PARENT))) {
            add(family, pid);
            has_grown = true;
        }
    }
    return has_grown;
}

void descendants_signal(int signal)
{
    AUTO_FREE uint8_t *family = calloc(PID_LIMIT / 8, 1);
    DIR *proc = opendir("/proc");
    if (!family || !proc) {
        abort();
    }
    pid_t self = getpid();
    add(family, self);
    /* All are found before any is told, so that what a handler starts is left to do its work. */
    for (int pass = 0; pass < PASSES_MAX && add_children(proc, family); pass++) {
    }
    rewinddir(proc);
    for (long pid; (pid = next_process(proc));) {
        if (pid != self && has(family, pid)) {
            kill((pid_t)pid, signal);
        }
    }
    closedir(proc);
}

/* The mark is a limit that no kernel enforces, far above any memory, made of the time. */
bool descendants_brand(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    rlim_t brand = ((rlim_t)1 << 62) + (rlim_t)now.tv_sec * 1000000000 + (rlim_t)now.tv_nsec;
    return setrlimit(RLIMIT_RSS, &(struct rlimit){brand, RLIM_INFINITY}) == 0;
}

/* Returns whether it found any that were not yet `told`. */
static bool sweep(DIR *proc, uint8_t *told, int signal)
{
    long brand = read_field(proc, getpid(), STAT_RSS_LIMIT);
    bool has_found = false;
    rewinddir(proc);
    for (long pid; brand != 0 && (pid = next_process(proc));) {
        if (!has(told, pid) && read_field(proc, pid, STAT_RSS_LIMIT) == brand) {
            kill((pid_t)pid, signal);
            add(told, pid);
            has_found = true;
        }
    }
    return has_found;
}

static void sweep_all(int signal, int most_sweeps)
{
    AUTO_FREE uint8_t *told = calloc(PID_LIMIT / 8, 1);
    DIR *proc = opendir("/proc");
    if (!told || !proc) {
        abort();
    }
    add(told, getpid());
    for (int count = 0; count < most_sweeps && sweep(proc, told, signal); count++) {
    }
    closedir(proc);
}

void descendants_signal_branded(int signal)
{
    /* Those that are stopped keep their places, so a fork bomb at its limit cannot refill them. */
    if (signal == SIGKILL) {
        sweep_all(SIGSTOP, SWEEPS_MAX);
    }
    sweep_all(signal, 1);
}
