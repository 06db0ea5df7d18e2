/* Files that users name on the command line, where "-" is standard input. */
#pragma once

#include "schemas/document.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* For messages. */
const char *input_file_name(const char *path);

/* Returns a new descriptor, or -1. Errors, here and below, do not name the file. */
int input_file_open(const char *path, struct error *err);

/* Appends the whole file. */
bool input_file_read(const char *path, int64_t limit, GString *bytes, struct error *err);

/* The same for UTF-8, without its byte order mark. */
bool input_file_read_text(const char *path, int64_t limit, GString *text, struct error *err);

/* The second half of that, for bytes that have been read. */
bool input_file_check_text(GString *text, struct error *err);

/* Whatever its case. `other` may be NULL. */
bool input_file_has_extension(const char *name, const char *one, const char *other);

/* Reads JSON or YAML, whichever the name and the text say that it is. A new reference. */
json_t *input_file_parse(const char *name, const GString *text, enum typing *typing,
                         struct error *err);

/*
 * Adds to a document's error if it has no-break spaces. Text that was copied from a web page looks
 * right, and YAML's own complaint is no help.
 */
void input_file_hint(const char *text, enum typing typing, struct error *err);
