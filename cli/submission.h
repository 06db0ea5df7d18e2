/* One job or pipeline on its way to the server. */
#pragma once

#include "cli/subject.h"
#include "schemas/job.h"

/*
 * Checks a job as job_read() does, and returns it strictly typed, as a new reference. What the user
 * left out stays out, for the server to settle.
 */
json_t *submission_check(json_t *document, enum typing typing, struct error *err);

/* Takes the fields and the limits that `given` leaves out from its canonical form. */
void submission_keep_given(json_t *canonical, const json_t *given);

/* Sends a checked document of the subject's kind, and fills the subject, which borrows its id. */
bool submission_send(struct api *api, const json_t *document, int64_t wait_ms,
                     struct subject *subject, struct error *err);
