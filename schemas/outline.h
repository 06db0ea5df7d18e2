/* What stays of a job's document once it has succeeded: what ran, and under which limits. */
#pragma once

#include "schemas/job.h"

#define OUTLINE_COMMAND_BYTES 200

/* As one short text, since every result holds one. To be freed. */
char *outline_pack(const struct job *job);

/* An object with `command`, `template` and `limits`, which are null if `packed` is NULL. */
json_t *outline_write(const char *packed);
