/* What the commands print. Text that came from users or a server must not steer a terminal. */
#pragma once

#include <jansson.h>
#include <stddef.h>

#include "lib/base/error.h"

/* A copy, to be freed, that is valid UTF-8 and has "?" for each control character. */
char *terminal_clean(const char *text);

/* Prints one cleaned line on standard output. */
PRINTF_LIKE(1) void terminal_line(const char *format, ...);

/* Prints one line of JSON on standard output, whole even among threads. */
void terminal_json(const json_t *value);

/*
 * After a failed write: if the reader has gone, as `head` does, ends the process by SIGPIPE,
 * quietly, as any filter would. Otherwise returns false.
 */
bool terminal_end_if_unread(const struct error *err);

/* Writes what stdio holds for standard output. Ends the process likewise. */
bool terminal_flush(struct error *err);
