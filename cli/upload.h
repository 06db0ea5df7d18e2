/* Turns local files, folders and pipes into the sources that a job's document names. */
#pragma once

#include "cli/api.h"

struct uploader {
    struct api *api;
    size_t inline_bytes; /* of text that has gone into the job itself so far */
    bool is_mounting;    /* so all goes as blobs, which are marked `mount` */
};

/*
 * Reads `fd` to its end. Returns {"text": ...} for a little UTF-8, and otherwise uploads the bytes
 * and returns {"blob": ...}. An upload is tried again after an outage if `fd` can seek.
 */
json_t *upload_stream(struct uploader *uploader, int fd, const char *name, struct error *err);

/* As upload_stream(), with `executable` or, for a folder, `unpack`. */
json_t *upload_path(struct uploader *uploader, const char *path, struct error *err);
