/*
 * A shepherd stands between init and a command that runs beside others. It adopts the command's
 * orphans, so that all of them can be killed, and ends as the command did.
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
 * run as that user, nor anything as `own`. When the command ends, so does the rest of the flock.
 * The caller has seen to it that a child of its own lives for as long as any of them does.
 */
bool shepherd_fork(uid_t flock, uid_t own, struct error *err);

/*
 * The same for commands that share a user, and are told apart by descent. Unless it is killed, what
 * the command leaves behind lives on.
 */
bool shepherd_fork_tree(struct error *err);
