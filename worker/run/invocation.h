/* The arguments and environment that a job's command starts with. */
#pragma once

#include "schemas/job.h"
#include "schemas/template.h"

struct invocation {
    GStrv argv, env;
};

/* Whom the job runs as, for sandbox_set_user(). */
const char *invocation_user(const struct job *job, const struct manifest *template);

struct invocation invocation_of(const struct job *job, const struct manifest *template,
                                int64_t attempt);
void invocation_clear(struct invocation *invocation);
