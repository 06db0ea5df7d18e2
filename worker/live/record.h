/* A command's record, as the API shows it. */
#pragma once

#include "schemas/command.h"

/* Of one that is about to start. NULL stands for the template's user, and for home. */
json_t *record_new(const struct command_order *order, const char *user, const char *workdir);

void record_start(json_t *record, int64_t id, int pid);

/* A `signal` of 0 means that it exited with `code`. */
void record_end(json_t *record, const char *reason, int code, int signal);

/* Its sandbox has stopped under it. */
void record_lose(json_t *record);

/* About how much memory it takes. */
size_t record_weigh(const json_t *record);
