/* A template: its manifest, and the request that makes one. */
#pragma once

#include "lib/base/units.h"
#include "schemas/names.h"

#define DIGEST_PREFIX "sha256:"
#define TEMPLATE_MAX_BYTES (1 * MIB)
#define TEMPLATE_MAX_LAYERS 128
#define USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

struct template_layer {
    const char *blob; /* one of the project's, unless `is_base` */
    int64_t size;
    bool is_base;     /* it is the fleet's base layer */
    bool is_snapshot; /* it is what a live sandbox had changed */
};

/* Its digest is the SHA-256 of manifest_pack(). */
struct manifest {
    json_t *document;    /* owned; the other members borrow from it */
    json_t *layers;      /* the lowest first; manifest_layer() reads them */
    json_t *env;         /* NULL, or an object of strings */
    const char *user;    /* USER[:GROUP]; if NULL, jobs run as uid 1000 and build steps as root */
    const char *workdir; /* where build steps and live sandboxes start; or NULL */

    /* For /bin/sh, or NULL. A live sandbox runs the first, and waits until the second succeeds. */
    const char *start, *ready;
};

extern const struct text_rule account_rule, workdir_rule, script_rule;

/* As job_read(). A manifest is counted, never changes, and may be read on any thread. */
struct manifest *manifest_read(json_t *document, struct error *err);
struct manifest *manifest_hold(struct manifest *manifest);

/* For CLEANUP(): lets go of *manifest, which may be NULL. */
void manifest_drop(struct manifest **manifest);

/* That of `base`, whose one layer has this SHA-256 in hex. */
struct manifest *manifest_of_base(const char *hex, int64_t size);

struct template_layer manifest_layer(const struct manifest *manifest, size_t index);

/* The canonical document, as a new reference; and as JSON with sorted keys. */
json_t *manifest_write(const struct manifest *manifest);
GBytes *manifest_pack(const struct manifest *manifest);

/* POST /v1/templates. Borrows from its document. */
struct template_order {
    const char *name; /* to give it, or NULL */
    const char *from; /* the template that it adds to, or NULL */
    json_t *layers;   /* NULL, or a list of blobs */
    json_t *env;
    const char *user, *workdir;
    const char *start, *ready; /* "" to have none, whatever `from` has */
    const char *step;          /* a key to find it by in a later build, or NULL */
};

extern const struct table template_order_table, manifest_table;
extern const struct text_rule step_rule;

/* `parent` may be NULL. `sizes` has one for each of the order's layers. */
struct manifest *manifest_derive(const struct manifest *parent, const struct template_order *order,
                                 const int64_t *sizes, struct error *err);

/* `parent` with one more layer, which is a snapshot. */
struct manifest *manifest_add_snapshot(const struct manifest *parent, const char *blob,
                                       int64_t size, struct error *err);

/* The hex digits of "sha256:...", or NULL if `text` does not start so. */
const char *digest_in(const char *text);
