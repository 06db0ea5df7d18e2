/*
 * What the fleet keeps in the object store, and under which keys. All of it blocks.
 *
 *   v1/projects/PROJECT/jobs/ID/TOKEN/outputs.tar     an attempt's outputs
 *   v1/projects/PROJECT/jobs/ID/TOKEN/STREAM.N.zst    its logs, in segments
 *   v1/projects/PROJECT/blobs/SHA256                  a blob
 *   v1/projects/PROJECT/blobs/SHA256.link             or the name of the upload that holds it
 *   v1/projects/PROJECT/uploads/NAME
 *   v1/projects/PROJECT/paused/QUEUE                  empty; there while the queue is paused
 *   v1/fleet                                          the id that the fleet's Redis must have
 *   v1/layers/SHA256.tar.zst
 *   v1/templates/NAME                                 the SHA-256 of its layer
 */
#pragma once

#include "lib/blob/blob.h"
#include "lib/digest/digest.h"
#include "state/attempts.h"

/* The S3 store that the settings name. Makes no request. */
struct blob_store *objects_open(const struct settings *settings, struct error *err);

/* Keys, to be freed. */
char *outputs_key(struct attempt attempt);
char *layer_key(const char *digest);
char *template_key(const char *name);
char *paused_key(const char *project, const char *queue);

#define FLEET_KEY "v1/fleet"

/* Every segment of a log but the last holds this much, so an offset names its segment. */
#define LOG_SEGMENT_BYTES MIB

bool log_segment_put(struct blob_store *store, struct attempt attempt, enum log_stream stream,
                     int64_t number, GBytes *bytes, struct error *err);
GBytes *log_segment_get(struct blob_store *store, struct attempt attempt, enum log_stream stream,
                        int64_t number, struct error *err);

#define BLOB_MAX_BYTES (64 * GIB)

/* Stores bytes under their SHA-256, which is only known at their end. */
struct upload;

/* Borrows `project`. Does not block. */
struct upload *upload_new(struct blob_store *store, const char *project);
bool upload_write(struct upload *upload, GBytes *bytes, struct error *err);
bool upload_commit(struct upload *upload, struct digest_hex *digest, struct error *err);

/* Throws away what was not committed. */
void upload_free(struct upload *upload);

/* Opens the blob called "sha256:...". */
struct blob_reader *upload_open(struct blob_store *store, const char *project, const char *name,
                                int64_t offset, struct error *err);
