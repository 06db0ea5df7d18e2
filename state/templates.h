/*
 * Templates in the object store, beneath v1/projects/PROJECT. Their layers are the project's blobs,
 * and their names are in the catalog. All of it blocks.
 *
 *   templates/HEX/manifest   JSON, whose SHA-256 is HEX
 *   templates/HEX/ID         empty; a job from about this time may need it
 *   templates/HEX/idle       empty; by this time, the jobs of the marks that are gone had ended
 *   steps/KEY                the HEX of the template that a build's step made
 */
#pragma once

#include "schemas/template.h"
#include "state/objects.h"

/* One project's part of a store. Borrows both. */
struct shelf {
    struct blob_store *store;
    const char *project;
};

/* Also marks it as used. */
bool template_put(struct shelf shelf, const struct manifest *manifest, struct digest_hex *digest,
                  struct error *err);

/* ERROR_NOT_FOUND if the project has none with this digest. */
struct manifest *template_get(struct shelf shelf, const char *hex, struct error *err);

/* The fleet's, with the digest of its layer for its own. */
struct manifest *template_get_base(struct blob_store *store, struct digest_hex *digest,
                                   struct error *err);

/*
 * Keeps it, even with no name, for every job that is submitted or started up to a grace time from
 * now, and for the retention time after those have ended.
 */
bool template_mark_used(struct shelf shelf, const char *hex, struct error *err);

/* Adds to the set `digests` those that its names and paused sandboxes stand for, or lately did. */
bool templates_named(struct shelf shelf, GHashTable *digests, struct error *err);

/* What is stored of one template. */
struct template_traces {
    struct digest_hex digest;
    int64_t idle_ms; /* when the latest of its manifest and its idle mark was written */
    GPtrArray *uses; /* of struct template_use */
};

struct template_use {
    int64_t made_ms;
    char key[];
};

typedef bool traces_visit(void *context, const struct template_traces *traces, struct error *err);

/* Visits the template `hex`, or with NULL all. */
bool templates_survey(struct shelf shelf, const char *hex, traces_visit *visit, void *context,
                      struct error *err);

/* Replaces the marks of use from before `ended_ms` with an idle mark of now. */
bool template_settle(struct shelf shelf, const struct template_traces *traces, int64_t ended_ms,
                     struct error *err);
bool template_delete(struct shelf shelf, const char *hex, struct error *err);

bool step_put(struct shelf shelf, const char *step, const char *hex, struct error *err);
bool step_get(struct shelf shelf, const char *step, struct digest_hex *digest, struct error *err);

/* Deletes the steps from before `before_ms`. */
bool steps_expire(struct shelf shelf, int64_t before_ms, struct error *err);
