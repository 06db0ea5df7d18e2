/* Finding what a store holds. It all blocks, and takes the same memory however much there is. */
#pragma once

#include "lib/blob/blob.h"

struct blob_entry {
    const char *key;
    int64_t modified_ms; /* on the store's clock; S3 may date an object by its first part */
};

/* `entry` lasts until it returns. A failure ends the listing. */
typedef bool blob_visit(void *context, const struct blob_entry *entry, struct error *err);

/*
 * Visits each object beneath `folder`, which is named as a key is. Those of one folder come
 * together, in no stated order. `visit` may delete any that it has been shown.
 */
bool blob_list(struct blob_store *store, const char *folder, blob_visit *visit, void *context,
               struct error *err);

/* Sets *is_abandoned if whoever was writing `key` is known to have no use for it. */
typedef bool blob_judge(void *context, const char *key, bool *is_abandoned, struct error *err);

struct blob_drafts {
    const char *folder; /* in a bucket, drafts of other keys may be another program's */
    int64_t before_ms;  /* younger ones stay */
    blob_judge *judge;
    void *context;
};

/*
 * Throws away what dead writers left. A directory knows them by their locks. S3 cannot know, so a
 * multipart upload goes when `judge` says so, or once it has outlived BLOB_WRITER_LIFETIME_MS.
 */
bool blob_discard_drafts(struct blob_store *store, const struct blob_drafts *drafts,
                         struct error *err);
