/* The patterns of a .dockerignore file. No I/O. */
#pragma once

#include <stddef.h>

#include "lib/base/error.h"

#define DOCKERIGNORE_MAX_PATTERNS 10000

struct dockerignore;

struct dockerignore *dockerignore_parse(const char *text, size_t size, struct error *err);

/* For CLEANUP(): frees *ignore. */
void dockerignore_drop(struct dockerignore **ignore);

/* Whether a clean path, relative to the build's folder, is left out. The last match decides. */
bool dockerignore_hides(const struct dockerignore *ignore, const char *path);

/* Whether a pattern starts with "!", so that a folder that is left out may hold what is not. */
bool dockerignore_has_exceptions(const struct dockerignore *ignore);
