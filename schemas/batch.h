/* Many jobs in one request. */
#pragma once

#include "schemas/job.h"

/* Borrows from its document. */
struct batch_request {
    const char *id; /* may be NULL */
    json_t *jobs;   /* a list of one or more documents, which are not checked yet */
};

bool batch_request_read(json_t *document, struct batch_request *batch, struct error *err);

/* Whether more jobs will join a batch. */
enum intake {
    INTAKE_CLOSED,
    INTAKE_OPEN,    /* so it is not final, whatever its jobs are */
    INTAKE_STOPPED, /* it was cancelled while it was open */
};

extern const char *const intake_names[]; /* ends with NULL */

/* Borrows from its document. */
struct batch_change {
    enum intake intake;
    const char *source, *sample; /* a client's bookmark; or NULL */
};

bool batch_change_read(json_t *document, struct batch_change *change, struct error *err);

extern const struct table batch_request_table, batch_change_table;
