/* What the `e2b` runtime can neither give nor hold a job to. Each is an ERROR_INVALID with a field.
 */
#pragma once

#include "schemas/job.h"
#include "worker/runtimes/e2b/service.h"

/* What can be told before it has a sandbox. `usual` are the template's terms. */
bool refusals_check_job(const struct job *job, const struct rental_terms *usual, struct error *err);

/* What can be told once one has been made. */
bool refusals_check_terms(const struct rental_terms *wanted, const struct rental_terms *given,
                          struct error *err);

/* Turns the service's own refusal of an order with sizes into one of these. Returns false. */
bool refusals_blame_size(const struct rental_terms *order, const struct rental_terms *usual,
                         struct error *err);
