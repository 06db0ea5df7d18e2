/*
 * A project's keys for signing links and webhooks. They are derived from the fleet's secrets_key,
 * or from its api_key if it has none, so every dispatcher has them and nothing is stored.
 */
#pragma once

#include "dispatcher/services.h"
#include "lib/digest/digest.h"
#include "lib/http/server.h"

#define SIGNING_KEYS_MAX 2

/* The key to sign with, and then the one under old_secrets_key if that is set. Returns how many. */
size_t signing_keys(const struct settings *settings, const char *purpose, const char *project,
                    struct digest keys[SIGNING_KEYS_MAX]);

/*
 * A token, to be freed: `claims`, which are "PROJECT.MORE", then a dot and a signature. That also
 * covers `subject`, unless it is NULL.
 */
char *signing_seal(const struct settings *settings, const char *purpose, const char *claims,
                   const char *subject);
bool signing_is_sealed(const struct settings *settings, const char *purpose, const char *token,
                       const char *subject);

/* What a link for this request's client starts with, to be freed. It has no slash at the end. */
char *signing_origin(const struct settings *settings, const struct http_request *request);

/* Where the catalog has a webhook key that an admin chose. No job can name it as a secret. */
struct catalog_name webhook_key_name(const char *project);

/* Gets a list of GBytes, borrowed, whose first is the present key; or else `err`. */
typedef void webhook_keys_found(void *context, GPtrArray *keys, const struct error *err);

/* The chosen key, or else the derived ones. */
void webhook_keys_find(struct services *services, const char *project, webhook_keys_found *found,
                       void *context);
