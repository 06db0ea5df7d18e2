/* Copies a job's logs, byte for byte, to this process's own streams. */
#pragma once

#include "cli/interrupt.h"
#include "cli/subject.h"

struct relay {
    const char *only; /* "stdout" or "stderr", to copy just that one to standard output; or NULL */
    const char *lane; /* whose logs to copy, or NULL for the job's own */
    int64_t attempt;  /* the first to copy; 0 for the latest, or a followed job's coming one */
    bool follow;      /* go on until the attempt ends */
    bool onwards;     /* and then through the later attempts, until the job is final */
    bool as_json;     /* print each piece as a line of JSON */
    struct interrupt *interrupt; /* settled before a closed pipe ends the process; or NULL */
};

/*
 * Blocks, and may refresh `job`. A broken connection is taken up again at the byte where it broke.
 * The end of one attempt and the start of the next are noted on standard error.
 */
bool relay_logs(struct api *api, struct subject *job, struct relay relay, struct error *err);
