/* A project's API key. */
#pragma once

#include "schemas/field.h"

/* Each includes those before it. Zero is not a scope. */
enum scope {
    SCOPE_OPEN = 1, /* needs no key */
    SCOPE_READ,
    SCOPE_SUBMIT,
    SCOPE_ADMIN,
    SCOPE_OPERATOR, /* the fleet's api_key alone */
};

/* As it is asked for. */
struct key {
    const char *name; /* NULL to have one made up */
    int scope;        /* counted from SCOPE_READ */
    json_t *secrets;  /* the names of the only ones that its jobs may use; NULL for all */
};

extern const struct table key_table;

const char *scope_name(enum scope scope);

/* Some of E2B's clients take only "e2b_" and hex digits for a key. This is any key so, to be freed.
 */
char *key_to_e2b(const char *key);

/* The key that has this form, or else a copy of `text`; to be freed. */
char *key_from_e2b(const char *text);
