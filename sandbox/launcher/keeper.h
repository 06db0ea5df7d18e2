/*
 * A keeper: a child of the launcher that holds one slot, and makes one sandbox after another in it.
 * All that is slow or can hang happens here, where it holds up no other sandbox.
 */
#pragma once

#include "sandbox/launcher/host.h"

/* Serves the worker at `socket` until it or the lifeline hangs up, and leaves nothing behind. */
void keeper_serve(const struct host *host, int socket);
