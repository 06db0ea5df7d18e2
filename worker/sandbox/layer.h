/* Layers on and off this worker's disk, by the host's tar in a helper sandbox. */
#pragma once

#include "worker/sandbox/sandbox.h"

struct layer_import;

/*
 * Starts to import the layer `digest` (64 hex digits), which appears whole or not. *fd gets a
 * blocking pipe, which the caller owns: write a plain tar stream to it from another thread, close
 * it, and if the bytes were the right ones call layer_import_commit(). Writing fails with EPIPE
 * once the import has failed.
 *
 * `done` fires once: with an error at any time, or with NULL after the commit, when
 * launcher_has_layer() has become true. Two imports of one layer may run at once.
 */
struct layer_import *layer_import_start(struct sandbox_pool *pool, const char *digest, int *fd,
                                        void (*done)(void *context, const struct error *err),
                                        void *context, struct error *err);

/*
 * The same, but the stream becomes the changes of a live sandbox that is ready and has had no task.
 * After a success, sandbox_restart() is due; after a failure it can only be released.
 */
struct layer_import *layer_import_into(struct sandbox *live, int *fd,
                                       void (*done)(void *context, const struct error *err),
                                       void *context, struct error *err);

/*
 * Vouches for the stream, and says what room it takes. Does nothing if the import has failed. After
 * layer_import_into(), `done` may fire before this returns.
 */
void layer_import_commit(struct layer_import *import, int64_t bytes);

/* Always needed. Before `done`, it cancels the import and the callback. Safe inside `done`. */
void layer_import_free(struct layer_import *import);

/*
 * Freezes a live sandbox, init too, until sandbox_thaw(). Returns a helper, as sandbox_take() does,
 * that is ready when all stands still, and whose only task that makes sense is
 * sandbox_pack_changes().
 */
struct sandbox *layer_export_start(struct sandbox *live, const struct sandbox_events *events,
                                   void *context);

/* Removes a layer that no job and no warm stock has. `done` fires once, and cannot be cancelled. */
bool layer_evict(struct sandbox_pool *pool, const char *digest,
                 void (*done)(void *context, const struct error *err), void *context,
                 struct error *err);
