/* A child of init, with pipes for its standard streams and a socket to report a failure on. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

/* Where a child has its end of `control`, which closes on exec. */
#define CHILD_CONTROL_FD 3

/* For close_range(), to which gVisor allows no more. */
#define LAST_FD 0x7fffffffU

/* A descriptor may be taken out and replaced by -1. The pipes do not block. */
struct child {
    pid_t pid; /* 0 for no child */
    int input;
    int output;
    int errors;
    int control;
};

#define CHILD_NONE ((struct child){.input = -1, .output = -1, .errors = -1, .control = -1})

/* Runs in the child, which then exits. */
typedef bool child_main(const void *context, struct error *err);

bool child_start(struct child *child, child_main *run, const void *context, struct error *err);

/* The same, with the terminal of which `master` is init's side as all three streams, unless that is
 * -1. */
bool child_start_on_terminal(struct child *child, int master, child_main *run, const void *context,
                             struct error *err);

/* Closes what is left of its descriptors. It neither kills nor waits. */
void child_clear(struct child *child);

/* Once it is dead: whether its child_main failed, and if so how. */
bool child_failed(const struct child *child, struct error *failure);
