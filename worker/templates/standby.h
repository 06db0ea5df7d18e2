/* The sandboxes of a warm pool with `preload`, in each of which a Python waits for its one job. */
#pragma once

#include "schemas/project.h"
#include "worker/sandbox/sandbox.h"
#include "worker/templates/roots.h"

struct standbys;

/* Borrows everything. */
struct standbys *standbys_new(const struct worker_services *services, const char *project,
                              const struct warm_pool *pool, const struct manifest *template,
                              struct layer_list layers);
void standbys_free(struct standbys *all);

/* For a job of the pool's project and template: one for sandbox_hand_over(), or NULL. */
struct sandbox *standbys_take(struct standbys *all, const struct job *job);
