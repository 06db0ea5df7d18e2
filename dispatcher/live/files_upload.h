/* A request's body on its way into a sandbox, as fast as the errand takes it. It may be gzipped. */
#pragma once

#include "dispatcher/live/files.h"

enum upload_format {
    UPLOAD_BYTES, /* one file, for "mayfly:write" */
    UPLOAD_FORM,  /* likewise, each part of a multipart form that is named "file" */
    UPLOAD_TAR,   /* for "mayfly:unpack" */
};

/*
 * As errand_start(). `model` gives each file of the first two formats its mode, its metadata and
 * its path, which for a form may be NULL to go by the parts' file names.
 */
void files_upload(struct call *call, struct errand_request request, const struct errand_form *form,
                  enum upload_format format, const struct file_facts *model);

/* For files.c. */

struct upload_feed;

/* Goes on if the stream has room. */
void upload_feed_resume(struct upload_feed *feed);

/* Accepts NULL. */
void upload_feed_free(struct upload_feed *feed);
