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
