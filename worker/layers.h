/* Brings layers from the object store to this worker, one at a time, and keeps sandboxes warm. */
#pragma once

#include "worker/services.h"

struct layers;

struct layers *layers_new(const struct worker_services *services);

/* Not while it is busy. Accepts NULL. */
void layers_free(struct layers *layers);

bool layers_have(struct layers *layers, const char *digest);

/* Makes the layer ready for jobs, unless it is busy. A failure is logged. */
void layers_fetch(struct layers *layers, const char *digest);
bool layers_are_busy(const struct layers *layers);

/* Why the last fetch failed, or NULL. */
const struct error *layers_failure(const struct layers *layers);
