/* Files that users name on the command line, where "-" is standard input. */
#pragma once

#include <glib.h>

#include "lib/base/error.h"

/* For messages. */
const char *input_file_name(const char *path);

/* Appends the whole file. Errors do not name it. */
bool input_file_read(const char *path, int64_t limit, GString *bytes, struct error *err);

/* The same for UTF-8, without its byte order mark. */
bool input_file_read_text(const char *path, int64_t limit, GString *text, struct error *err);
