/* Roots: all that a sandbox needs of a template and of mounted inputs, on this worker's disk. */
#pragma once

#include "schemas/template.h"
#include "worker/templates/layers.h"

struct roots;

struct roots *roots_new(const struct worker_services *services, struct error *err);

/* Release every root first. May run the loop. Accepts NULL. */
void roots_free(struct roots *roots);

/* Fetches the fleet's base layer, running the loop meanwhile, and holds it for good. */
bool roots_found(struct roots *roots, const char *base_hex, struct error *err);

struct layers *roots_layers(const struct roots *roots);

struct root;

struct root_order {
    const char *project;
    const char *hex; /* the template's digest */
    bool is_base;    /* and so that of the fleet's layer */
    json_t *inputs;  /* a job's, or NULL */
};

/* Copies the order, but borrows its inputs. The rest is as for layers_hold(). */
struct root *root_take(struct roots *roots, struct root_order order,
                       void (*done)(void *context, const struct error *err), void *context);
bool root_is_ready(const struct root *root);

/* These borrow from a root that is ready. The mounts are in the order of the inputs. */
struct layer_list root_layers(const struct root *root);
const struct manifest *root_manifest(const struct root *root);

/* After a failure: the path of the input that is to blame, or NULL for the template. */
const char *root_failed_input(const struct root *root);

/* After its sandbox. Cancels `done`, inside which it is safe too. Accepts NULL. */
void root_release(struct root *root);

/* What the input that is mounted in this place is a link to. To be freed. */
char *root_mount_target(size_t index, const struct source *source);
