/* Turns a user's tar archive into entries. Nothing is written on the host. */
#pragma once

#include "worker/run/feed.h"

/*
 * Writes the archive's members to `fd` as entries below `folder`, without an ENTRY_END. It may be
 * compressed with gzip or zstd. Blocks. A fault of the archive is ERROR_INVALID or ERROR_TOO_LARGE.
 */
bool untar(const struct feed *feed, const char *folder, int64_t disk_bytes, int fd,
           struct error *err);
