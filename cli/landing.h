/* One output file on its way to the disk. It gets its name only once it is whole and checked. */
#pragma once

#include <jansson.h>

#include "cli/progress.h"
#include "lib/base/error.h"
#include "lib/digest/digest.h"

struct landing {
    const json_t *output; /* an entry of a result's `outputs`; borrowed */
    int64_t received_bytes;
    int folder_fd, fd;
    char partial_name[48];
    struct hasher *hasher;
    struct progress progress;
};

/*
 * Makes the folders on the output's path below `root_fd`. The path is a server's word, so one that
 * would leave the root, by ".." or through a symbolic link, is refused.
 */
struct landing *landing_new(int root_fd, const json_t *output, struct error *err);

bool landing_add(struct landing *landing, const void *data, size_t size, struct error *err);

/* Checks the SHA-256 and names the file, in place of any file that had the name. */
bool landing_finish(struct landing *landing, struct error *err);

/* For CLEANUP(): frees *slot, and removes its file unless it was finished. */
void landing_drop(struct landing **slot);
