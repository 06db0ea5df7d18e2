#include "sandbox/init/descendants.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/cleanup.h"

/* The kernel's PID_MAX_LIMIT. A set has a bit for each, and only the pages in use cost anything. */
#define PID_LIMIT (4 * 1024 * 1024)

/* A child is listed after its parent, unless pids have wrapped round. */
#define PASSES_MAX 4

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

/* The file begins "PID (NAME) STATE PARENT", and a process chooses its name. */
static long parent_of(DIR *proc, long pid)
{
    char path[32];
    char text[128] = "";
    snprintf(path, sizeof path, "%ld/stat", pid);
    AUTO_CLOSE int fd = openat(dirfd(proc), path, O_RDONLY | O_CLOEXEC);
    const char *name_end = read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    return name_end && strlen(name_end) > strlen(") S ")
               ? strtol(name_end + strlen(") S "), NULL, 10)
               : 0;
}

/* Returns whether it found any. */
static bool add_children(DIR *proc, uint8_t *family)
{
    bool has_grown = false;
    rewinddir(proc);
    for (long pid; (pid = next_process(proc));) {
        if (!has(family, pid) && has(family, parent_of(proc, pid))) {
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
