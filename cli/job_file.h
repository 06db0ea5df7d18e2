/* A file of jobs: one as YAML or JSON, or a batch as JSON Lines or as a list. */
#pragma once

#include <glib.h>

#include "lib/base/error.h"

struct file_job {
    char *id;
    char *json;  /* checked and compact, since a tree takes ten times the memory */
    size_t line; /* in JSON Lines; otherwise 0 */
};

struct job_file {
    const char *name; /* for messages */
    GString *text;
    char *batch_id; /* NULL if the file is one job */
    bool is_list;
    GArray *jobs; /* of struct file_job; never empty */
};

/*
 * Reads and checks the whole of `path`, which is "-" for standard input and must outlive the file.
 * A `batch_id` makes a batch of whatever the file holds; it may be NULL. Every job gets an id: in a
 * batch, from the batch's and its place, so that the same file and `batch_id` make the same jobs.
 */
struct job_file *job_file_read(const char *path, const char *batch_id, struct error *err);

/* Puts the file's name and the line of a job, or of its err->field, in front. Returns false. */
bool job_file_blame(const struct job_file *file, size_t index, struct error *err);

/* For CLEANUP(): frees *slot. */
void job_file_drop(struct job_file **slot);
