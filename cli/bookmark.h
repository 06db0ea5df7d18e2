/*
 * How a submit that was interrupted is found again. The server keeps a bookmark with the batch
 * until its command has run to the end: where the jobs came from, and a sample of the first ones.
 */
#pragma once

#include "cli/job_file.h"

/* Starts zeroed, and may stay so for a batch that needs no bookmark. */
struct bookmark {
    char *source;
    GString *sample;
    bool has_changed; /* since the server was told */
};

/* For the jobs that `path` gives, which is "-" for standard input. */
void bookmark_init(struct bookmark *bookmark, const char *path);
void bookmark_clear(struct bookmark *bookmark);

/* Fills the sample with jobs that are about to be sent. */
void bookmark_offer(struct bookmark *bookmark, const struct file_job *jobs, size_t count);

/* For a job that the server refused: the next try will have its line mended. */
void bookmark_withdraw(struct bookmark *bookmark, const struct file_job *job);

/*
 * Looks for a batch from the same source, at least half of whose sample is among the jobs that
 * have been read. Sets *id to text to be freed, or leaves it if there is none.
 */
bool bookmark_find(struct api *api, const struct bookmark *bookmark, const struct census *read,
                   char **id, struct error *err);
