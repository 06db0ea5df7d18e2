/* A small file that a process can read again and again, even after it has given up root. */
#pragma once

#include <stddef.h>

#include "lib/base/error.h"

/* The whole of a file of at most `limit` bytes, to be freed. */
char *file_read_text(const char *path, size_t limit, struct error *err);

struct kept_file;

struct kept_file *kept_file_new(const char *path);
void kept_file_free(struct kept_file *file);

/*
 * Leaves a child with this process's privileges, which does nothing but read that one path when
 * asked. An open descriptor would not do, since such files are replaced by renaming. Call it before
 * there is any thread. Accepts NULL.
 */
bool kept_file_keep_access(struct kept_file *file, struct error *err);

/* What the path holds now, to be freed. Blocks, and takes one call at a time. */
char *kept_file_read(struct kept_file *file, struct error *err);
