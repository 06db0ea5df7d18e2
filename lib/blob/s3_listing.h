/* S3's side of listing.h. Private to this folder. */
#pragma once

#include "lib/blob/listing.h"

bool s3_list(struct blob_store *store, const char *folder, blob_visit *visit, void *context,
             struct error *err);
bool s3_discard_drafts(struct blob_store *store, const struct blob_drafts *drafts,
                       struct error *err);
