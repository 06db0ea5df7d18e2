/* Many jobs in one request. */
#pragma once

#include "schemas/job.h"

/* Borrows from its document. */
struct batch_request {
    const char *id; /* may be NULL */
    json_t *jobs;   /* a list of one or more documents, which are not checked yet */
};

bool batch_request_read(json_t *document, struct batch_request *batch, struct error *err);
