/* A project's webhook, and how any webhook is signed: as Standard Webhooks says. */
#pragma once

#include "schemas/field.h"

struct webhook {
    const char *url; /* NULL if there is none */
    json_t *events;  /* the types that it wants; NULL for all */
};

/* Reads a URL, or {url: ..., events: [...]}. It is always written as the second. */
extern const struct field_type field_webhook;

/* The key in a secret, "whsec_" and 24 to 64 bytes in base64. No error quotes the secret. */
GBytes *webhook_secret_parse(const char *secret, struct error *err);

/* To be freed. */
char *webhook_secret_format(GBytes *key);

/* "v1,SIGNATURE", to be freed. */
char *webhook_sign(GBytes *key, const char *id, int64_t unix_seconds, const GString *body);
