/*
 * The entry stream: how files travel into and out of a sandbox. Reading and writing block.
 *
 * A stream is a row of entries that ends with ENTRY_END, so one that was cut short is noticed. An
 * ENTRY_FILE is followed by exactly `size` bytes, which the caller moves itself: with
 * fd_write_all(), entry_read_bytes() or entry_copy_bytes().
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/base/error.h"

#define ENTRY_PATH_MAX 4095

enum entry_kind {
    ENTRY_END = 1,
    ENTRY_FILE,
    ENTRY_MORE, /* as ENTRY_FILE, but its bytes go on the end of the file that is there */
    ENTRY_DIRECTORY,
    ENTRY_SYMLINK,   /* `detail` is its target */
    ENTRY_SKIPPED,   /* left out of a pack; `detail` says what it is, as "a symbolic link" */
    ENTRY_HARD_LINK, /* one more name for `detail`, which is a path as `path` is */
};

struct entry {
    enum entry_kind kind;
    uint32_t mode;      /* permission bits, 0777 at most */
    int64_t size;       /* 0 unless it is a file */
    const char *path;   /* relative, with no empty, "." or ".." step; any bytes, not only UTF-8 */
    const char *detail; /* may be NULL when writing; "" when read */
};

/* Holds the text of the entry that was last read. */
struct entry_text {
    char path[ENTRY_PATH_MAX + 1];
    char detail[ENTRY_PATH_MAX + 1];
};

/* ERROR_INVALID if the entry breaks a rule above. err->errnum is EPIPE if the reader has gone. */
bool entry_write(int fd, const struct entry *entry, struct error *err);
bool entry_write_end(int fd, struct error *err);

/* Checks every rule above, so the stream may be hostile. `entry` borrows from `text`. */
bool entry_read(int fd, struct entry *entry, struct entry_text *text, struct error *err);

/* Reads the next `size` bytes of a file. Fails if the stream ends first. */
bool entry_read_bytes(int fd, void *data, size_t size, struct error *err);

/* Moves exactly `size` bytes from one descriptor to another. Fails if `from` ends first. */
bool entry_copy_bytes(int from, int to, int64_t size, struct error *err);
