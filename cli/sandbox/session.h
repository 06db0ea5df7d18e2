/* One command in a sandbox, joined to this process's streams, signals and terminal. */
#pragma once

#include "cli/sandbox/box.h"

/*
 * Runs an order whose `stdin` and `terminal` say what to join, and returns the exit status. Call it
 * before any thread starts that does not block every signal.
 */
int session_run(const struct box *box, const json_t *order, bool as_json);
