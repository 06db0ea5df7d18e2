/* A job's lanes: commands that run side by side in its sandbox. */
#pragma once

#include "lib/base/lanes.h"
#include "schemas/job.h"

/* Borrows from the job's document, and its members are as the job's own. */
struct job_lane {
    json_t *command, *env, *secrets;
    json_t *standard_input; /* NULL, or a string */
};

extern const struct text_rule lane_name_rule;

/* One value of a job's `lanes`, as a field and as a struct. */
extern const struct field lane_field;
struct job_lane job_lane(json_t *value);

/* The rules on a job's `command` and `lanes` that span its fields. */
bool lanes_check(const struct job *job, struct error *err);
