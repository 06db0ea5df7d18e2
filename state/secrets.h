/* A secret's entry in the catalog, which holds its value encrypted under the fleet's secrets_key.
 */
#pragma once

#include "state/catalog.h"

#define SECRET_MAX_BYTES (64 * KIB)

/* The document to store, as a new reference. Fails if there is no secrets_key. */
json_t *secret_seal(const struct settings *settings, struct catalog_name name, const void *value,
                    size_t size, struct error *err);

/* The value, as a new JSON string that may hold any bytes. ERROR_INVALID if no key opens it. */
json_t *secret_open(const struct settings *settings, struct catalog_name name,
                    const json_t *document, struct error *err);

/*
 * Sets each member of `secrets` to the value of the project's secret of that name. Borrows
 * everything. `done` may fire before this returns.
 */
void secrets_gather(struct catalog *catalog, const char *project, json_t *secrets,
                    void (*done)(void *context, const struct error *err), void *context);

/* Fails if one of those that `names` has as its keys could not be a variable. */
bool secrets_check_variables(json_t *secrets, json_t *names, struct error *err);
