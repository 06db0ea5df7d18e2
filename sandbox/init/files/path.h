/* Paths as an errand's caller gives them. Each array here has PATH_MAX bytes. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "lib/base/error.h"

/*
 * Makes it absolute, from the user's home for "~" and else from $PWD or the working folder, and
 * takes out its "." and ".." steps by their names alone.
 */
bool path_resolve(const char *given, char *path, struct error *err);

bool path_join(const char *folder, const char *name, char *path, struct error *err);

/* Puts the folder that holds `path` in `parent`, and returns the last step. */
const char *path_split(const char *path, char *parent);

/*
 * Opens a folder as O_PATH, and first makes what is missing of it. Unless `top_fd` is AT_FDCWD, no
 * link may lead out of that folder. Returns -1 and sets errno on failure.
 */
int path_make_folder(int top_fd, const char *path);
