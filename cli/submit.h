/* What the three forms of `mayfly submit` share. */
#pragma once

#include "cli/job_file.h"

struct submit_options {
    const char *path;
    gboolean waits, as_json, is_new;
    char *batch_id; /* or NULL */
    GStrv params;   /* NAME=VALUE; or NULL */
};

/* Leaves room in a job's id for what follows the batch's. */
#define BATCH_ID_MAX_BYTES 96

/* Returns the exit status. */
int submit_batch(struct job_file *file, const struct submit_options *options);

/* Prints the error, and returns the exit status for it. */
int submit_fail(const struct submit_options *options, const struct error *err);

/* Waits for the subject and shows it. Returns false if that fails. */
bool submit_await(struct api *api, struct subject *subject, bool as_json, struct error *err);
