/* Reading pipelines. */
#pragma once

#include "state/lookup.h"

/* The reply is a view and the names of the pipeline's steps, or is empty. */
void state_pipeline(struct state *state, const char *project, const char *id, redis_done *done,
                    void *context);

/* A pipeline's summary as users see it: a job's, less what only a job has. A new reference. */
json_t *pipeline_summary_write(const struct summary *summary);

/* The same with its message and its steps, and if asked, their jobs' ids. */
json_t *stored_pipeline_write(const struct stored_job *pipeline, const char *step_names,
                              bool with_jobs);
