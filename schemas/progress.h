/* How far a running job says it has come. */
#pragma once

#include "schemas/field.h"

#define PROGRESS_UNKNOWN (-1.0)

/*
 * Reads "FRACTION MESSAGE", where either may be missing, and a fraction is written as 0.4, 40% or
 * 2/5. Any bytes will do. Returns the message, to be freed: UTF-8, with no control character.
 */
char *progress_parse(const char *line, size_t size, double *fraction);

/* As clients see it: a new reference. */
json_t *progress_write(double fraction, const char *message);

/* Holds that, as a json_t *. */
extern const struct field_type field_progress;
