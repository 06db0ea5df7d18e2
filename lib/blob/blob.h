/*
 * An object store: S3, or a directory. Every call blocks, freeing a writer too. A store may be used
 * by many threads at once. A reader or a writer takes one call at a time, from any thread, and must
 * be freed before its store.
 *
 * A key is a relative path with no empty, "." or ".." step, and is never a folder of another key.
 * ERROR_NOT_FOUND means that the key is missing, and nothing else. ERROR_UNAVAILABLE is an outage
 * that outlasted a few retries, or a full disk. A store that is set up wrongly (bad credentials, no
 * bucket) gives ERROR_SYSTEM, with the cause.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "config/kept_file.h"
#include "lib/base/error.h"
#include "lib/base/units.h"
#include "lib/http/client.h"

struct blob_store;
struct blob_reader;
struct blob_writer;

struct s3_options {
    const char *endpoint; /* "https://s3.example.com[:PORT]" */
    const char *region;   /* NULL or "" means us-east-1 */
    const char *bucket;
    const char *access_key;
    const char *secret_key;
    const char *session_token;     /* or NULL */
    struct kept_file *credentials; /* in place of those three, if set; borrowed for good */
    const char *profile;           /* in that file; NULL means "default" */
    bool host_style;               /* the bucket is named in the host, and not in the path */
    const char *ca; /* the only authorities to trust, as PEM; NULL for the system's */
    /* Set for a project's bucket, and borrowed for good. Errors then name none of our settings. */
    const struct http_egress *egress;
};

/* Checks and copies the options. Makes no request and starts no thread. */
struct blob_store *blob_store_new_s3(const struct s3_options *options, struct error *err);

/*
 * Opens the directory, making it if it is missing. The path is not used again, so the process may
 * then become a user who can write to the directory but cannot reach it.
 */
struct blob_store *blob_store_new_directory(const char *path, struct error *err);

/* Checks that the store answers and takes the credentials, and makes the bucket if it is missing.
 */
bool blob_store_prepare(struct blob_store *store, struct error *err);

/* From now on no call waits for S3: each fails within two seconds. Does not block. */
void blob_store_interrupt(struct blob_store *store);

void blob_store_free(struct blob_store *store);

/* Whole objects. */

bool blob_put(struct blob_store *store, const char *key, const void *data, size_t size,
              struct error *err);

/* Fails with ERROR_TOO_LARGE past `limit`. */
GBytes *blob_get(struct blob_store *store, const char *key, size_t limit, struct error *err);

bool blob_stat(struct blob_store *store, const char *key, int64_t *size, struct error *err);

/* The bytes pass through this process. */
bool blob_copy(struct blob_store *store, const char *from, const char *to, struct error *err);

/* Succeeds for a key that is missing. */
bool blob_delete(struct blob_store *store, const char *key, struct error *err);

/* Reading. */

#define BLOB_TO_END (-1)

/* Reads `length` bytes from `offset`, or as many of them as the object has, which may be none. */
struct blob_reader *blob_reader_new(struct blob_store *store, const char *key, int64_t offset,
                                    int64_t length, struct error *err);

/* Of the whole object, whatever the range. Does not block. */
int64_t blob_reader_size(const struct blob_reader *reader);

/* Fills `buffer`: *got is less than `size` only at the end. A broken connection is resumed. */
bool blob_reader_read(struct blob_reader *reader, void *buffer, size_t size, size_t *got,
                      struct error *err);

/* Does not block. */
void blob_reader_free(struct blob_reader *reader);

/* Writing. */

/* A writer fails once it is this old, so an older draft is known to be nobody's. */
#define BLOB_WRITER_LIFETIME_MS DAY_MS

/*
 * Nothing shows under the key until the commit, which replaces what was there in one step. On S3 a
 * writer holds what it has not sent: up to 8 MiB, and more only past 31 GiB.
 */
struct blob_writer *blob_writer_new(struct blob_store *store, const char *key, struct error *err);

/* After a failure, or a commit, a writer can only be freed. */
bool blob_writer_write(struct blob_writer *writer, const void *data, size_t size,
                       struct error *err);

/* On success the object is durable. */
bool blob_writer_commit(struct blob_writer *writer, struct error *err);

/* Throws away what was not committed. Does not block after a commit that succeeded. */
void blob_writer_free(struct blob_writer *writer);

/* For CLEANUP(). These, and the three that they call, accept NULL. */
void blob_store_drop(struct blob_store **store);
void blob_reader_drop(struct blob_reader **reader);
void blob_writer_drop(struct blob_writer **writer);
