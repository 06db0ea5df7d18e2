/* E2B's routes, and their handlers. docs/e2b.md says what each becomes here. */
#pragma once

#include "dispatcher/api/routes.h"

/* E2B's control plane. It takes mayfly's keys, so its calls have a project and a grant. */
extern const struct dialect e2b_dialect;

/*
 * What E2B's clients expect of envd, the daemon in each of its sandboxes. Its calls have no project
 * and no key. Unless the route is open, an access token has proved that call->id may be entered.
 */
extern const struct dialect envd_dialect;

call_step envd_health, envd_preflight;
