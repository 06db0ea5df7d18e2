/* Brings one layer from the object store to the launcher's folder, and checks it on the way. */
#pragma once

#include "lib/digest/digest.h"
#include "worker/sandbox/sandbox.h"
#include "worker/services.h"

enum layer_form {
    FORM_BASE,    /* the fleet's layer */
    FORM_LAYER,   /* a blob that is one of a template's layers */
    FORM_FOLDER,  /* a blob that is an archive to mount */
    FORM_FILE,    /* a blob to mount, as MOUNTED_FILE in a folder */
    FORM_PROGRAM, /* the same, and executable */
};

#define MOUNTED_FILE "file"

struct layer_origin {
    enum layer_form form;
    char project[64]; /* "" for FORM_BASE */
    struct digest_hex digest;
};

/*
 * Its name on the worker. It depends on the project, so a digest is no key to another's layer. Not
 * even the base's name is its digest, which whoever produces to Kafka can choose.
 */
struct digest_hex layer_name(const struct layer_origin *origin);

/* `bytes` is the room that it takes, or had taken. With no `err` and none, it was cancelled. */
typedef void fetch_done(void *context, int64_t bytes, const struct error *err);

struct fetch;

/*
 * Holds one of `threads` while it lasts. It is freed before `done` fires. ERROR_INVALID,
 * ERROR_NOT_FOUND and ERROR_TOO_LARGE mean that trying again is of no use.
 */
struct fetch *fetch_start(const struct worker_services *services, struct pool *threads,
                          const struct layer_origin *origin, int64_t most_bytes, fetch_done *done,
                          void *context, struct error *err);

/* The same, to make it the changes of a live sandbox: see layer_import_into(). */
struct fetch *fetch_into(const struct worker_services *services, struct pool *threads,
                         const struct layer_origin *origin, struct sandbox *live, fetch_done *done,
                         void *context, struct error *err);

int64_t fetch_bytes_so_far(const struct fetch *fetch);

/* Ends it soon, unless it is all but done. May be repeated. */
void fetch_cancel(struct fetch *fetch);
