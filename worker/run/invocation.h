/* The arguments and environment that a command starts with. */
#pragma once

#include "schemas/job.h"
#include "schemas/template.h"
#include "schemas/trace.h"

struct invocation {
    GStrv argv, env;
};

/* Whom the job runs as, for sandbox_set_user(). */
const char *invocation_user(const struct job *job, const struct manifest *template);

/* The same for a live sandbox's tasks, whose account init always looks up. */
const char *invocation_account(const struct job *job, const struct manifest *template);

/* Those that every command starts from, as a new object. */
json_t *invocation_variables(const struct manifest *template);

/* `command` is a string for the shell, or a list; `variables` is the whole environment. */
struct invocation invocation_make(const json_t *command, json_t *variables);

/* With only the variables that every such job has. */
struct invocation invocation_ahead_of(const struct job *job, const struct manifest *template);

/* A job's. */
struct invocation invocation_of(const struct job *job, const struct manifest *template,
                                int64_t attempt, const struct trace_parts *trace);
void invocation_clear(struct invocation *invocation);
