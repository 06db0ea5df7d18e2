/* A folder's contents as a tar archive, made piece by piece as it is read. */
#pragma once

#include <stddef.h>

#include "lib/base/error.h"

struct folder_tar;

/* Symbolic links stay links. Sockets, pipes and devices are left out, with a note. */
struct folder_tar *folder_tar_new(const char *path, struct error *err);

/* An http_source_fn, whose context is the folder_tar. */
bool folder_tar_read(void *context, void *buffer, size_t size, size_t *got, struct error *err);

/* For CLEANUP(): frees *slot. */
void folder_tar_drop(struct folder_tar **slot);
