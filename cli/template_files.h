/* The files that a COPY takes from the build's folder, as a compressed tar archive. */
#pragma once

#include <glib.h>

#include "lib/digest/digest.h"
#include "schemas/dockerignore.h"

/* Start with {.fd}, which is borrowed and is written to. */
struct copied_files {
    int fd;
    struct digest_hex digest; /* of the archive, which has no times and no owners */
    size_t matches;
    char *lone_file; /* the name of the only match, if that is a file; to be freed */
};

/* `patterns` are globs, none of which may lead out of `folder`. */
bool copied_files_gather(struct copied_files *files, const char *folder,
                         const struct dockerignore *ignore, char *const *patterns,
                         struct error *err);
