/* Keeps sandboxes ready: worker.warm of `base`, and those of every project's warm pools. */
#pragma once

#include "worker/templates/roots.h"

struct warm;

/* Borrows everything. The base layer must be there. */
struct warm *warm_new(const struct worker_services *services, const char *base_hex);

/* Reads the projects and their templates' names again, soon. */
void warm_review(struct warm *warm);

/* For a job with no mounts: a sandbox whose Python waits for it, to hand over; or NULL. */
struct sandbox *warm_take_standby(struct warm *warm, const char *project, const char *template_hex,
                                  const struct job *job);

/* Releases its roots. Both accept NULL. */
void warm_stop(struct warm *warm);

/* After the state, which may still have a reply for it. */
void warm_free(struct warm *warm);
