/*
 * Turns the first signal into a request, such as a job's cancel. The second ends the process as
 * usual. A signal that the process was started to ignore stays ignored.
 */
#pragma once

#include "cli/api.h"

struct interrupt;

/* Its functions run on a thread of their own. */
struct interrupt_plan {
    const int *signals; /* ends with 0 */
    /* At once, and before a second signal can end the process. Must not block. May be NULL. */
    void (*prepare)(void *context);
    void (*act)(void *context, struct api *api, int signal_number);
    void *context;
};

/* Call it before the work is sent, and before any other thread starts. */
struct interrupt *interrupt_plan(struct interrupt_plan plan, struct error *err);

/* The same, for SIGINT or SIGTERM to cancel a job. Borrows the id. */
struct interrupt *interrupt_new(const char *job_id, struct error *err);

/* Says that the server has taken the work. The act for an earlier signal waits for this. */
void interrupt_arm(struct interrupt *interrupt, const struct api *api);

/*
 * Stops watching, once a signal that has arrived has had its act, and says whether one did.
 * Signals are then as usual. Any thread may call it, and more than once.
 */
bool interrupt_settle(struct interrupt *interrupt);

/* For CLEANUP(): settles and frees *interrupt. */
void interrupt_drop(struct interrupt **interrupt);
