/* A regular file that takes its name only once it is whole, so that a failure destroys nothing. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "lib/base/error.h"

/*
 * A draft's name starts with one of these, by whether it is to replace a file. It has that name for
 * an instant, or all along where there is no O_TMPFILE (an overlay before Linux 6.10).
 */
#define DRAFT_PREFIX ".mayfly-draft-"
#define DRAFT_OF_NEW DRAFT_PREFIX "new-"
#define DRAFT_OF_OLD DRAFT_PREFIX "old-"

struct draft {
    int fd;
    int folder_fd; /* borrowed */
    char name[64];
    bool is_named;
};

#define DRAFT_NONE ((struct draft){.fd = -1})

/* Only chooses its name, for a caller that makes a link there and sets `is_named`. */
void draft_name(struct draft *draft, int folder_fd, bool replaces);

/* These set errno. */
bool draft_start(struct draft *draft, int folder_fd, bool replaces);
bool draft_publish(struct draft *draft, const char *name);

/* Removes its own name, if it still has that. */
void draft_clear(struct draft *draft);

/* What one errand has written, a file at a time. All zeroes is a new one. */
struct backlog {
    int64_t total;
    int64_t advised; /* of the file in hand */
};

/* To be called as `fd` grows to `size`, and once more when it is whole. */
void draft_write_behind(struct backlog *backlog, int fd, int64_t size, bool is_whole);

/* Makes `to` a copy of `from`, and sets the room aside before it changes anything. Sets errno. */
bool draft_pour(int from, int to);
