/*
 * A shepherd stands between init and a command that runs beside others. It adopts the command's
 * orphans, kills them when the command ends, and once the last is dead ends as the command did.
 */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "lib/base/error.h"

/* What init sends a shepherd, to have every process of its command sent SIGTERM, or SIGKILL. */
#define SHEPHERD_TERMINATE SIGTERM
#define SHEPHERD_KILL SIGUSR1

/* What a shepherd must be born with blocked, so that no early order is lost. */
sigset_t shepherd_signals(void);

/*
 * Forks, and returns only in the child, whose real user is `flock` by then. No other command may
 * run as that user, nor anything as `own`.
 */
bool shepherd_fork(uid_t flock, uid_t own, struct error *err);
