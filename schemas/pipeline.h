/* A pipeline, as users write it. */
#pragma once

#include "schemas/fan_out.h"
#include "schemas/job.h"

#define PIPELINE_MAX_BYTES (32 * MIB)
#define PIPELINE_MAX_STEPS 256

struct step {
    json_t *document; /* owned, as is `job`: the members that are not a job's */
    const char *name;
    struct job *job; /* with the pipeline's defaults, params and labels, and no id */
    json_t *needs;   /* NULL, or a list of names */
    struct fan_out for_each;
    int64_t parallel;
    bool allow_failure, always, cache;
    size_t depth; /* the longest chain of steps before it */
};

struct pipeline {
    json_t *document; /* owned; the other members borrow from it */
    const char *id;   /* NULL if it names none */
    json_t *params, *defaults, *step_documents, *labels;
    const char *webhook;
    struct step *steps; /* by depth and then by name, so each comes after those that it needs */
    size_t step_count;
};

/* Whether a document that could be a job or a pipeline is the latter. */
bool document_is_pipeline(const json_t *document);

/* As job_read(). Refuses a cycle and an unknown step. */
struct pipeline *pipeline_read(json_t *document, enum typing typing, struct error *err);

/* For CLEANUP(): frees *pipeline, which may be NULL. */
void pipeline_drop(struct pipeline **pipeline);

/* The canonical document, as job_write(): defaults and params are in each step. */
json_t *pipeline_write(const struct pipeline *pipeline);

/* The same, without the limits that it leaves to its project. */
json_t *pipeline_write_given(const struct pipeline *pipeline);

extern const struct field pipeline_shape;

/* NULL if there is none of that name. */
struct step *pipeline_find(const struct pipeline *pipeline, const char *name);

/* The steps that must come before this one, its fan-out's source too, as a new list of names. */
json_t *step_needs(const struct step *step);
