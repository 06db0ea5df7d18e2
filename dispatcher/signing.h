/*
 * A project's keys for signing links and webhooks. They are derived from the fleet's secrets_key,
 * or from its api_key if it has none, so every dispatcher has them and nothing is stored.
 */
#pragma once

#include "dispatcher/services.h"
#include "lib/digest/digest.h"

#define SIGNING_KEYS_MAX 2

/* The key to sign with, and then the one under old_secrets_key if that is set. Returns how many. */
size_t signing_keys(const struct settings *settings, const char *purpose, const char *project,
                    struct digest keys[SIGNING_KEYS_MAX]);

/* Where the catalog has a webhook key that an admin chose. No job can name it as a secret. */
struct catalog_name webhook_key_name(const char *project);

/* Gets a list of GBytes, borrowed, whose first is the present key; or else `err`. */
typedef void webhook_keys_found(void *context, GPtrArray *keys, const struct error *err);

/* The chosen key, or else the derived ones. */
void webhook_keys_find(struct services *services, const char *project, webhook_keys_found *found,
                       void *context);
