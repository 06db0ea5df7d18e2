/* A program of the host's, as a sandbox's first process in place of init. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/base/error.h"

struct root;

#define CAPABILITY(name) (UINT64_C(1) << (name))

/* It runs in the cgroup `work`, as the sandbox's root, with no environment. */
struct program {
    const char *const *argv; /* the first is its path in the launcher's root */
    const int *fds;          /* those that it inherits, under the numbers that they have */
    size_t fd_count;
    uint64_t capabilities; /* all that it has, in the sandbox's user namespace */
    int64_t file_bytes;    /* how large a file that it writes may grow; 0 for any size */
    int *log_fd;           /* gets a pipe from its stdout and stderr, which the caller closes */
    bool (*enter_root)(const struct root *root, struct error *err); /* NULL for root_enter() */
};

/* In the keeper: sets *log_fd, and returns the pipe's other end, or -1. Neither blocks. */
int program_open_log(const struct program *program, struct error *err);

/* In the first process, before the exec. */
bool program_hand_over(const struct program *program, int log_end, struct error *err);

/* Hostile words, as one line of printable ASCII. */
struct complaint {
    char text[320];
};

struct complaint complaint_of(const char *words, size_t size);

/* The first that it has written to its log. Empty for none, or for a `log_fd` of -1. */
struct complaint program_complaint(int log_fd);
