/* What the names in documents must look like. */
#pragma once

#include "schemas/field.h"

#define DEFAULT_PROJECT "default"
#define BASE_TEMPLATE "base"

/* Names a request's project, for the operator's key. */
#define PROJECT_HEADER "Mayfly-Project"

extern const struct text_rule job_id_rule;  /* also for batches and pipelines */
extern const struct text_rule job_ref_rule; /* such an id, or one that a pipeline has made */
extern const struct text_rule step_name_rule;
extern const struct text_rule queue_name_rule, project_name_rule;
extern const struct text_rule entry_name_rule; /* for keys, templates and schedules */
extern const struct text_rule template_rule;   /* such a name, or a digest */
extern const struct text_rule secret_name_rule;
extern const struct text_rule path_rule; /* for inputs and outputs */
extern const struct text_rule blob_rule;

/* A pipeline's jobs are PIPELINE~STEP and PIPELINE~STEP~INDEX, which no user's id can be. */
#define PART_MARK "~"

/* The item of a list of secrets' names. */
extern const struct field secret_name_field;

#define SECRETS_PER_LIST 256
