/* Turns a user's tar archive into entries. Nothing is written on the host. */
#pragma once

#include "lib/blob/blob.h"

/*
 * Writes the archive's members to `fd` as entries below `folder`, without an ENTRY_END. It may be
 * compressed with gzip or zstd. Blocks. A fault of the archive is ERROR_INVALID or ERROR_TOO_LARGE.
 */
bool untar(struct blob_reader *reader, const char *folder, int fd, struct error *err);
