/* One line on standard error, if that is a terminal, for a transfer that takes a while. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct progress {
    const char *verb, *name; /* borrowed */
    int64_t total_bytes;     /* negative if not known */
    int64_t done_bytes;
    int64_t started_ms, due_ms;
    bool drawn;
};

struct progress progress_start(const char *verb, const char *name, int64_t total_bytes);
void progress_add(struct progress *progress, size_t bytes);

/* Erases the line. */
void progress_clear(struct progress *progress);
