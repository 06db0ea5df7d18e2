/* A project's templates, from the loop. These copy their texts, and cannot be cancelled. */
#pragma once

#include "dispatcher/services.h"

/* Stands for the template that a build's step made, in front of that step's key. */
#define STEP_PREFIX "step:"

/* Gets the template as the API shows it, with its "manifest", borrowed; or else `err`. */
typedef void shelving_done(void *context, json_t *template, const struct error *err);

/* `id` is a name, a digest or a step, and has been checked. */
void shelving_find(struct services *services, const char *project, const char *id,
                   shelving_done *done, void *context);

/*
 * To change what a name stands for is to choose what others' jobs run, which is an admin's right.
 * So this fails unless `entry`, the catalog's for `name`, is NULL or a snapshot of that sandbox.
 */
bool shelving_check_snapshot(const char *name, const json_t *entry, const char *sandbox,
                             struct error *err);

/*
 * Carries out a template_order. If that gives a name, the members of `notes`, which may be NULL,
 * are kept with the name. One that is "sandbox" makes it a snapshot, held to the above. Consumes
 * both.
 */
void shelving_make(struct services *services, const char *project, json_t *order, json_t *notes,
                   shelving_done *done, void *context);

/* Takes a name away. `done` gets no template. */
void shelving_unname(struct services *services, const char *project, const char *name,
                     shelving_done *done, void *context);
