/* A project's own object storage. */
#pragma once

#include "schemas/field.h"

enum bucket_access {
    BUCKET_READ,
    BUCKET_WRITE
};

struct bucket {
    const char *name;
    const char *endpoint, *region;
    const char *prefix;                  /* of the keys that jobs may name; may be NULL */
    const char *access_key, *secret_key; /* the names of the secrets that hold them */
    enum bucket_access access;
};

extern const struct table bucket_table;
