/* What runs in a live sandbox before its user may: a repository's clone, and the template's start.
 */
#pragma once

#include "worker/live/live.h"

/* `done` may fire before this returns, and does not once the ties are cut. */
void setup_run(struct live *live, void (*done)(void *context, const struct error *err),
               void *context);
