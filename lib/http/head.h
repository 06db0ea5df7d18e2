/* A request's line and headers, copied, since libmicrohttpd's go when the client does. */
#pragma once

#include <microhttpd.h>

#include "lib/http/server.h"

struct head {
    GStringChunk *texts;
    const char *method, *target, *path;
    GArray *headers, *parameters; /* of struct http_pair */
    int64_t length;               /* of the body, or HTTP_LENGTH_UNKNOWN */
    const char *flaw;             /* why the request must be refused, or NULL */
};

void head_init(struct head *head, struct MHD_Connection *mhd, const char *method,
               const char *target);
void head_clear(struct head *head);

const char *head_header(const struct head *head, const char *name);
const char *head_parameter(const struct head *head, const char *name);
