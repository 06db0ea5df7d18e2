/* Finds one page of the jobs that a request's filters let through. */
#pragma once

#include "dispatcher/api/call.h"
#include "state/lookup.h"

/* Starts zeroed, as the first member of the call's work. */
struct search {
    struct job_query query; /* most_jobs counts down */
    json_t *jobs;           /* summaries */
    char *cursor;           /* of the next page; NULL at the end */

    /* Private. */
    GPtrArray *labels;
    size_t stretches;
    call_step *found;
};

#define MAX_PAGE_JOBS 1000

/* Reads the parameters state, queue, batch, label and cursor. */
bool search_init(struct search *search, const struct call *call, int64_t most_jobs,
                 struct error *err);
void search_clear(void *search);

bool search_has_filter(const struct search *search);

/* Goes on with `found`, or fails the call. */
void search_run(struct call *call, call_step *found);
