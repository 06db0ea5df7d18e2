/* What the verbs of `mayfly template` share. */
#pragma once

#include "cli/api.h"
#include "schemas/template.h"

/* A template as the server describes it, as a new reference. `id` is anything that its route takes.
 */
json_t *template_find(struct api *api, const char *id, struct error *err);

/* Makes one from a template_order. */
json_t *template_make(struct api *api, const json_t *order, struct error *err);

/* Sets *found, to NULL if no build has made that step lately. */
bool template_find_step(struct api *api, const char *step, json_t **found, struct error *err);

/* A file with no name, or -1. */
int template_scratch_file(struct error *err);

/* Uploads all of such a file, and returns the blob's name as JSON text. */
json_t *template_upload(struct api *api, int fd, const char *label, struct error *err);

/* Makes one whose only layer is empty. */
json_t *template_make_empty(struct api *api, struct error *err);

struct import_options {
    gboolean insecure_registry, no_cache;
};

/* Makes a template with no name of a tar file, an image's archive or folder, or docker://IMAGE. */
json_t *template_import(struct api *api, const char *source, struct import_options options,
                        struct error *err);

struct build_options {
    const char *folder, *file; /* `file` may be NULL */
    json_t *arguments;
    json_t *job_fields; /* of its jobs, as text: limits, queue, and for RUN network and secrets */
    struct import_options import;
};

/* Makes a template with no name from a Dockerfile. Prints its steps and their logs. */
json_t *template_build(struct api *api, const struct build_options *options, struct error *err);
