/* A project's own object storage. */
#pragma once

#include "schemas/job.h"
#include "schemas/url.h"

enum bucket_access {
    BUCKET_READ,
    BUCKET_WRITE
};

enum bucket_style {
    BUCKET_IN_PATH,
    BUCKET_IN_HOST
};

struct bucket {
    const char *name;
    const char *endpoint, *region;
    enum bucket_style style;
    const char *prefix; /* the folder that jobs may name; may be NULL */
    /* The names of the secrets that hold them. The last may be NULL. */
    const char *access_key, *secret_key, *session_token;
    enum bucket_access access;
};

extern const struct table bucket_table;

/* Below, `buckets` is a project's list. An s3:// URL that none of them allows is ERROR_FORBIDDEN.
 */

/* The first that gives this access to the URL. For writing, the URL is taken for a folder's. */
bool buckets_find(const json_t *buckets, const struct s3_url *url, enum bucket_access access,
                  struct bucket *bucket, struct error *err);

/*
 * Checks the job's inputs and its deliver_to, and that it names no bucket's secret. Unless
 * `secrets` is NULL, gives that object a member for each secret that its URLs need.
 */
bool buckets_check_job(const json_t *buckets, const struct job *job, json_t *secrets,
                       struct error *err);
