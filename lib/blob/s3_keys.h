/* The credentials that sign S3's requests: fixed ones, or those that a file holds at the time. */
#pragma once

#include "lib/blob/blob.h"

struct s3_key {
    char *access_key, *secret_key;
    char *session_token; /* or NULL */
};

void s3_key_clear(struct s3_key *key);

/* Safe on any thread. */
struct s3_keys;

struct s3_keys *s3_keys_new(const struct s3_options *options, struct error *err);
void s3_keys_free(struct s3_keys *keys);

/* Replaces *key with a copy of the present one. A file that has turned bad leaves the last. */
void s3_keys_get(struct s3_keys *keys, struct s3_key *key);

/*
 * For when S3 has refused `key`. Looks at the file at once, and says whether there is another key
 * to try. If there is none, adds to `err` which settings to mend.
 */
bool s3_keys_replace(struct s3_keys *keys, const struct s3_key *key, struct error *err);
