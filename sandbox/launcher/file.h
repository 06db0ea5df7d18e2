/* The kernel's small text files, and the folders that the launcher makes and removes. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/base/error.h"

/* Writes in one call, since the kernel parses each write on its own. */
PRINTF_LIKE(4)
bool file_write(int dir_fd, const char *name, struct error *err, const char *format, ...);

/* Reads what fits, as a string. */
bool file_read(int dir_fd, const char *name, char *text, size_t size, struct error *err);

/* The number that the file starts with, or with `key` the one on the line "key number". */
bool file_read_number(int dir_fd, const char *name, const char *key, int64_t *number,
                      struct error *err);

/* Does not follow a link at the last step. Returns -1 on failure. */
int folder_open(int dir_fd, const char *name, struct error *err);

/* A new folder with exactly this mode, whose user and group are both `owner`. */
bool folder_make(int dir_fd, const char *name, mode_t mode, uid_t owner, struct error *err);

/*
 * Removes `name` and all below it, if it is there. Follows no link, and nothing else may be
 * changing the tree. Gives up when it has used up *budget, which counts entries and so also bounds
 * depth.
 */
bool folder_remove(int dir_fd, const char *name, size_t *budget, struct error *err);
