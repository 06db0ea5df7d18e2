/* A list of JSON objects, as a table for people. */
#pragma once

#include <glib.h>
#include <jansson.h>

struct column {
    const char *heading;
    const char *member;                   /* text or a whole number; or else: */
    char *(*describe)(const json_t *row); /* returns text to be freed */
};

/*
 * Prints the headings and a line for each row, without control characters. `columns` ends with {0}.
 * A character counts as one cell wide, so text that may be in any script goes in the last column.
 */
void columns_print(const struct column *columns, const json_t *rows);

/* For a table that comes in parts. `widths` holds longs, starts empty, and only ever grows. */
void columns_print_part(const struct column *columns, GArray *widths, const json_t *rows);
