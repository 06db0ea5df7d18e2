/* One job of a pipeline, as a worker gets it: its step's job, its item, and what it takes. */
#pragma once

#include "schemas/job.h"

/* One output of a job, as an item of {files: STEP}. */
struct part_file {
    const char *path; /* below in/STEP */
    const char *job, *token, *sha256;
    int64_t offset, size; /* in that attempt's archive */
    bool executable;
};

struct part {
    GBytes *packed; /* owned, as is `document`; the other members borrow from that */
    json_t *document;
    const char *pipeline, *step;
    const char *source; /* the step that gives its item; or NULL */
    bool fans_out, follows, cache, always;
    int64_t index, position; /* of its item: among all, and in its page */
    const char *page_blob;   /* holds that page; NULL if the part does */
    struct part_file file;   /* no path unless its item is a file */
    json_t *takes; /* whole steps: each has its name as "step", and if it fans out, a "count" */
};

bool job_id_is_part(const char *id);

/* Reads what parts.lua wrote. `part` starts zeroed, and is cleared whether or not this succeeds. */
bool part_unpack(struct part *part, const void *data, size_t size, struct error *err);
void part_clear(struct part *part);

/* The job before its item is known. */
struct job *part_step_job(const struct part *part, struct error *err);

/* The job with its item's variables and inputs. `page` is what page_blob holds, if that is set. */
struct job *part_job(const struct part *part, json_t *page, struct error *err);
