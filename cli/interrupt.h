/*
 * Turns the first SIGINT or SIGTERM into a job's cancel. The second ends the process as usual.
 * A signal that the process was started to ignore stays ignored.
 */
#pragma once

#include "cli/api.h"

struct interrupt;

/* Call it before the job is sent, and before any other thread starts. Borrows the id. */
struct interrupt *interrupt_new(const char *job_id, struct error *err);

/* Says that the server has taken the job. The cancel for an earlier signal waits for this. */
void interrupt_arm(struct interrupt *interrupt, const struct api *api);

/*
 * Stops watching, once a signal that has arrived has had its cancel, and says whether one did.
 * Signals are then as usual. Any thread may call it, and more than once.
 */
bool interrupt_settle(struct interrupt *interrupt);

/* For CLEANUP(): settles and frees *interrupt. */
void interrupt_drop(struct interrupt **interrupt);
