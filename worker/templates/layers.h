/*
 * The layers on this worker's disk. Each is fetched once, however many ask for it, and stays while
 * it is held. Of the others, the least recently used go when worker.cache is exceeded.
 */
#pragma once

#include "worker/templates/fetch.h"

struct layers;

struct layers *layers_new(const struct worker_services *services, struct error *err);

/* Release every hold first. Runs the loop until the last fetch has ended. Accepts NULL. */
void layers_free(struct layers *layers);

/* Evicts what is not held, for as long as the host's disk is full. */
void layers_review(struct layers *layers);

struct layer_hold;

/*
 * Unless layer_hold_is_ready() at once, `done` fires when they are all there, or with an error as
 * fetch_start() describes it. After that the hold can only be released.
 */
struct layer_hold *layers_hold(struct layers *layers, const struct layer_origin *origins,
                               size_t count, void (*done)(void *context, const struct error *err),
                               void *context);

/* Whether `done` is not, or no longer, to come. */
bool layer_hold_is_ready(const struct layer_hold *hold);

/* Their names, in the order that was given. Borrowed. */
const char *const *layer_hold_names(const struct layer_hold *hold);

/* For the base layer's ready hold, which is then beside worker.cache. Eviction starts with it. */
void layer_hold_exempt(const struct layer_hold *hold);

/* After a failure: the place of the layer that is to blame. */
size_t layer_hold_culprit(const struct layer_hold *hold);

/* Cancels `done`, inside which it is safe too. Accepts NULL. */
void layer_hold_release(struct layer_hold *hold);
