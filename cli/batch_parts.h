/* Sends a batch's jobs, a part at a time, through quotas, refusals and outages. */
#pragma once

#include "cli/bookmark.h"
#include "cli/progress.h"

struct batch_sender {
    struct api *api;
    struct job_file *file;
    char *id; /* owned; must be set before anything is sent */
    struct bookmark bookmark;
    bool as_json;
    struct progress progress;
    int64_t taken_jobs, bad_jobs;

    /* Private. */
    size_t window; /* how many jobs the next request may hold; 0 for no bound */
    int refusals_in_a_row;
    bool has_met_quota;
};

/* Sets the batch's intake, with or without its bookmark. Fails if it turns out to be cancelled. */
bool batch_set_intake(struct batch_sender *sender, const char *intake, bool keeps_bookmark,
                      struct error *err);

/* Prints why a job is bad, and counts it. */
void batch_note_bad_job(struct batch_sender *sender, const struct error *err);

/* Sends an array of struct file_job. One that the server refuses is noted, and the rest go on. */
bool batch_send_part(struct batch_sender *sender, const GArray *jobs, struct error *err);
