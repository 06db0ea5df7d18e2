/* Imports a layer: the host's tar unpacks it in a helper sandbox, and it appears whole or not. */
#pragma once

#include "worker/sandbox/pool.h"

struct layer_import;

/*
 * Starts to import the layer `digest` (64 hex digits). *fd gets a blocking pipe, which the caller
 * owns: write a plain tar stream to it from another thread, close it, and if the bytes were the
 * right ones call layer_import_commit(). Writing fails with EPIPE once the import has failed.
 *
 * `done` fires once: with an error at any time, or with NULL after the commit, when
 * launcher_has_layer() has become true. Two imports of one layer may run at once.
 */
struct layer_import *layer_import_start(struct sandbox_pool *pool, const char *digest, int *fd,
                                        void (*done)(void *context, const struct error *err),
                                        void *context, struct error *err);

/* Vouches for the stream, and says what room it takes. Does nothing if the import has failed. */
void layer_import_commit(struct layer_import *import, int64_t bytes);

/* Always needed. Before `done`, it cancels the import and the callback. Safe inside `done`. */
void layer_import_free(struct layer_import *import);

/* Removes a layer that no job and no warm stock has. `done` fires once, and cannot be cancelled. */
bool layer_evict(struct sandbox_pool *pool, const char *digest,
                 void (*done)(void *context, const struct error *err), void *context,
                 struct error *err);
