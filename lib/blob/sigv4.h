/* AWS Signature Version 4, for S3. libcurl's own gets some paths and queries wrong. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "lib/digest/digest.h"

struct sigv4_credentials {
    const char *access_key;
    const char *secret_key;
    const char *region;
    const char *session_token; /* or NULL */
};

/* A list of these ends with a NULL name. */
struct sigv4_pair {
    const char *name;
    const char *value;
};

/* Nothing in it is escaped, and the lists may be in any order, or NULL. */
struct sigv4_request {
    const char *method;
    const char *host;
    const char *path;
    const struct sigv4_pair *query;
    const struct sigv4_pair *headers; /* no name twice */
    struct digest payload;
    int64_t wall_ms;
};

/* The path and query, escaped as they are signed. The caller frees it. */
char *sigv4_target(const struct sigv4_request *request);

/* Every header to send, as "name: value", with the authorization last. For g_strfreev(). */
char **sigv4_sign(const struct sigv4_request *request, const struct sigv4_credentials *credentials);
