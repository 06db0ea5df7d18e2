/*
 * What the fleet keeps in the object store, and under which keys. All of it blocks.
 *
 *   v1/projects/PROJECT/jobs/ID/TOKEN/outputs.tar     an attempt's outputs
 *   v1/projects/PROJECT/jobs/ID/TOKEN/STREAM.N.zst    its logs, in segments
 *   v1/projects/PROJECT/blobs/sha256/HEX/NAME         a copy of a blob
 *   v1/projects/PROJECT/blobs/sha256/HEX/NAME.link    empty; the copy is the upload of that name
 *   v1/projects/PROJECT/uploads/NAME
 *   v1/projects/PROJECT/pending/HEX/NAME              empty; that upload may lack its link
 *   v1/projects/PROJECT/paused/QUEUE                  empty; there while the queue is paused
 *   v1/projects/PROJECT/templates, steps              see templates.h
 *   v1/catalog/KIND/PROJECT/NAME/STAMP                a version in the catalog; empty if deleted
 *   v1/fleet                                          the id that the fleet's Redis must have
 *   v1/layers/SHA256.tar.zst                          the layer of `base`
 *   v1/templates/base                                 its SHA-256
 */
#pragma once

#include "lib/blob/listing.h"
#include "lib/digest/digest.h"
#include "state/attempts.h"

/* The S3 store that the settings name. Makes no request. */
struct blob_store *objects_open(const struct settings *settings, struct error *err);

/* How long an object is left alone, for clocks that differ and for work that is under way. */
int64_t objects_grace_ms(const struct settings *settings);

/* Keys, to be freed. */
char *project_key(const char *project, const char *rest);
char *outputs_key(struct attempt attempt);
char *layer_key(const char *digest);
char *template_key(const char *name);
char *paused_key(const char *project, const char *queue);

#define FLEET_KEY "v1/fleet"

/* The fleet's id, to be freed. ERROR_NOT_FOUND if no worker has written one. */
char *fleet_id_get(struct blob_store *store, struct error *err);

/* Has `state` insist on that fleet: to another's Redis, every object here would look unused. */
bool fleet_insist(struct state *state, struct blob_store *store, struct error *err);

/* Folders, for listing. Those that are returned are to be freed. */
#define OBJECTS_FOLDER "v1"
char *attempts_folder(const char *project);
char *paused_folder(const char *project);

/* If `key` is an attempt's, returns the text that *attempt borrows, for g_strfreev(); else NULL. */
char **attempt_key_read(const char *key, struct attempt *attempt);

/* Gives the attempt `to` a copy of every object of `from`. */
bool attempt_copy(struct blob_store *store, struct attempt from, struct attempt to,
                  struct error *err);

/* Every segment of a log but the last holds this much, so an offset names its segment. */
#define LOG_SEGMENT_BYTES MIB

bool log_segment_put(struct blob_store *store, struct attempt attempt, struct log_name log,
                     int64_t number, GBytes *bytes, struct error *err);
GBytes *log_segment_get(struct blob_store *store, struct attempt attempt, struct log_name log,
                        int64_t number, struct error *err);

#define BLOB_MAX_BYTES (64 * GIB)

/*
 * Stores bytes under their SHA-256, which is only known at their end. A blob is renewed by a new
 * copy under a key of its own, so deleting an old copy can never undo that.
 */
struct upload;

/* Borrows `project`. Does not block. A copy that is younger than `grace_ms` is not made again. */
struct upload *upload_new(struct blob_store *store, const char *project, int64_t grace_ms);
bool upload_write(struct upload *upload, GBytes *bytes, struct error *err);
bool upload_commit(struct upload *upload, struct digest_hex *digest, struct error *err);

/* Once it is committed: the copy that holds it. */
const struct copy *upload_copy(const struct upload *upload);

/* Throws away what was not committed. */
void upload_free(struct upload *upload);

/* Opens the blob called "sha256:...". */
struct blob_reader *upload_open(struct blob_store *store, const char *project, const char *name,
                                int64_t offset, struct error *err);

/* The whole of it. ERROR_TOO_LARGE past `limit`. */
GBytes *upload_get(struct blob_store *store, const char *project, const char *name, size_t limit,
                   struct error *err);

/* One copy of a blob. Borrows its project. */
struct copy {
    const char *project;
    struct digest_hex digest;
    struct id name;
    bool is_link;
    int64_t made_ms;
};

typedef bool copy_visit(void *context, const struct copy *copy, struct error *err);

/* Visits every copy of a project's blobs. Those of one blob come together. */
bool copies_list(struct blob_store *store, const char *project, copy_visit *visit, void *context,
                 struct error *err);

/* Readers take the newest copy. */
char *copy_key(const struct copy *copy);
bool copy_is_newer(const struct copy *copy, const struct copy *other);

/* Leaves newest->project NULL if the blob has no copy. */
bool copy_find_newest(struct blob_store *store, const char *project, const char *hex,
                      struct copy *newest, struct error *err);

bool copy_delete(struct blob_store *store, const struct copy *copy, struct error *err);

/* Visits the large copies whose upload was about to be committed, and may never have been linked.
 */
bool pending_list(struct blob_store *store, const char *project, copy_visit *visit, void *context,
                  struct error *err);

/* Deletes the upload unless it has its link. Safe once `copy` is twice the grace time old. */
bool pending_settle(struct blob_store *store, const struct copy *copy, struct error *err);
