/*
 * In a sandbox for lanes, init has CAP_SYS_ADMIN over the sandbox's own namespaces, and its seccomp
 * filter lets it mount. No child takes either to a job.
 */
#pragma once

#include "lib/base/error.h"

/* Whether this is such a sandbox, and the caller has not renounced them. */
bool privilege_is_held(void);

/* Leaves the caller just what it would have in any other sandbox. */
bool privilege_renounce(struct error *err);

/* For good: no exec brings it back. */
bool privilege_drop_capability(unsigned capability, struct error *err);

/* After a change of user with PR_SET_KEEPCAPS: keeps only what overrides files' permissions. */
bool privilege_keep_for_files(struct error *err);
