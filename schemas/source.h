/* Where an input, or stdin, comes from. */
#pragma once

#include "schemas/field.h"

/* At most one of `text`, `blob`, `job`, `url` and `secret` is set. */
struct source {
    json_t *text;
    const char *blob;
    const char *job;
    const char *path; /* among that job's outputs; NULL for all of them, as a folder */
    const char *url;
    const char *secret;
    bool unpack; /* the bytes are a tar archive, and the input is its contents */
    bool executable;
    bool mount; /* from the worker's cache, read-only, in place of a copy */
};

extern const struct table source_table;

/* Text, or {blob: ...}, as a struct source. */
extern const struct field_type field_stdin;

/* One value of a job's `inputs`. */
struct source job_source(json_t *value);

bool source_is_s3_folder(const struct source *source);
