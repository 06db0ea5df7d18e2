/* Puts the lines of a command's stream on this process's standard output and error. */
#pragma once

#include "cli/sandbox/box.h"

/* Starts zeroed, but for `as_json`. */
struct viewer {
    bool as_json;    /* prints the lines themselves */
    json_t *command; /* the latest record, or NULL */
    int64_t skipped_bytes;
    bool cannot_write;
};

/* A box_line_fn, whose context is the viewer. */
bool viewer_take(void *context, json_t *line, struct error *err);

void viewer_clear(struct viewer *viewer);
