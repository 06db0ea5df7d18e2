/* Unpacks an archive that came out of a sandbox, and is therefore hostile. */
#pragma once

#include "lib/tar/stream.h"

/*
 * Writes nothing outside `root_fd`: a name with ".." fails, one that is absolute is taken as
 * relative, and no link is followed. Each file gets its name once it is whole. Owners, set-id bits,
 * devices and pipes are left out. Reads the source to its end.
 */
bool unpack_into(int root_fd, struct byte_source source, struct error *err);

/* Copies all of a source, or with an `fd` of -1 only reads it. */
bool unpack_pour(struct byte_source source, int fd, struct error *err);
