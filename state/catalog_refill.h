/* Brings Redis's copy of the catalog up to the object store's, and deletes replaced versions. */
#pragma once

#include "lib/blob/blob.h"
#include "state/blocking.h"

/* Blocks. Safe to run everywhere at once, and to cut short. */
bool catalog_refill(struct blocking *redis, struct blob_store *store, struct error *err);
