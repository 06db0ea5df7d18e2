/* Copies a job's logs, byte for byte, to this process's own streams. */
#pragma once

#include "cli/subject.h"

struct relay {
    const char *only; /* "stdout" or "stderr", to copy just that one to standard output; or NULL */
    bool follow;      /* go on until the job is final */
    bool as_json;     /* print each piece as a line of JSON */
};

/* Blocks. A broken connection is taken up again at the byte where it broke. */
bool relay_logs(struct api *api, const struct subject *job, struct relay relay, struct error *err);
