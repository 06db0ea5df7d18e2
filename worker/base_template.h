/* Sees to it that the object store has the `base` template. */
#pragma once

#include "config/settings.h"
#include "lib/blob/blob.h"
#include "lib/digest/digest.h"

/* A child process that can make the template, since that takes root. */
struct base_supplier;

/* As root, before any thread. */
struct base_supplier *base_supplier_start(const struct worker_settings *settings,
                                          struct error *err);

/* Ends the child. Accepts NULL. */
void base_supplier_free(struct base_supplier *supplier);

/*
 * Gives the digest of the template's layer, and first stores one if there is none. Blocks. With no
 * supplier, the worker has no use for the layer, and the digest is one of zeroes.
 */
bool base_template_find(struct blob_store *store, struct base_supplier *supplier,
                        struct digest_hex *digest, struct error *err);

/* Gives a layer that was just stored the name `base`. Only once it has been unpacked. Blocks. */
bool base_template_publish(struct blob_store *store, const struct base_supplier *supplier,
                           struct error *err);
