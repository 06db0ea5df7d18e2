/* One file on its way to the disk. It gets its name only once it is whole and checked. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "cli/progress.h"
#include "lib/base/error.h"
#include "lib/digest/digest.h"

struct partial_name {
    char text[48];
};

struct landing {
    const char *path;     /* borrowed */
    const json_t *output; /* an entry of a result's `outputs`, borrowed; or NULL */
    int64_t received_bytes;
    int folder_fd, fd;
    struct partial_name partial_name; /* empty while the file has none */
    struct hasher *hasher;
    struct progress progress;
};

/*
 * Makes the folders on the output's path below `root_fd`. The path is a server's word, so one that
 * would leave the root, by ".." or through a symbolic link, is refused.
 */
struct landing *landing_new(int root_fd, const json_t *output, struct error *err);

bool landing_add(struct landing *landing, const void *data, size_t size, struct error *err);

/* For a file that is no job's output: write to its `fd`. `path` must have no ".." step. */
struct landing *landing_start(int root_fd, const char *path, mode_t mode, struct error *err);

/* Opens the folder that holds such a path, makes each step that is missing, and follows no link. */
int landing_open_parent(int root_fd, const char *path, struct error *err);

/* A name for what is not whole yet. */
struct partial_name landing_partial_name(void);

/* Checks an output's SHA-256, and names the file, in place of any file that had the name. */
bool landing_finish(struct landing *landing, struct error *err);

/* For CLEANUP(): frees *slot, and removes its file unless it was finished. */
void landing_drop(struct landing **slot);
