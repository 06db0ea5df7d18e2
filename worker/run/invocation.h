/* The arguments and environment that a job's command starts with. */
#pragma once

#include "schemas/job.h"

struct invocation {
    GStrv argv, env;
};

struct invocation invocation_of(const struct job *job, int64_t attempt);
void invocation_clear(struct invocation *invocation);
