/* Takes the jobs of one request to where they are safe: reserve their ids, send them, confirm. */
#pragma once

#include "dispatcher/services.h"
#include "state/admission.h"

struct delivery_report {
    const struct error *err; /* NULL on success */
    bool is_refused;         /* for the sake of one job, and before any was sent */
    size_t at_fault;         /* that job */
    size_t new_jobs;
};

typedef void delivery_done(void *context, const struct delivery_report *report);

/*
 * Borrows the jobs, of which there must be some, until `done`. If one is refused none is sent.
 * Either all of them or none are retries by hand, which have their ids already.
 */
void delivery_start(struct services *services, struct submissions all, delivery_done *done,
                    void *context);
