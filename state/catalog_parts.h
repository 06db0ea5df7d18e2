/* What the catalog's files share. */
#pragma once

#include <stdatomic.h>

#include "lib/loop/alarm.h"
#include "state/catalog.h"
#include "state/scripts.h"

#define CATALOG_FOLDER "v1/catalog"
#define CATALOG_DOCUMENT_MAX_BYTES (16 * MIB)

struct catalog {
    const struct settings *settings;
    struct state *state;
    struct blob_store *store;
    struct pool *pool;
    atomic_bool is_stopping;
    char *refilling_run; /* while a thread refills Redis */
    GQueue waiting;      /* calls that found it stale */
    struct alarm *retry;

    GTree *entries; /* by "KIND PROJECT NAME" */
    size_t entry_bytes;
    int64_t expiry_ms; /* of them all, in case a notice is late */
    uint64_t epoch;    /* counts the times that they were dropped */
};

/* One version of a name, as the object store has it. */
struct version {
    struct catalog_name name;
    int64_t stamp;
};

/* To be freed. */
char *version_key(struct version version);

struct redis_words *catalog_words(struct state *state, struct catalog_name name);

/* The reply is the stamp of a version that can be deleted, or 0. */
void catalog_apply(struct state *state, struct version version, GBytes *json, redis_done *done,
                   void *context);

/* As state_run(), for a script that replies "ok", with an error, or that the catalog is stale. */
void catalog_ask(struct catalog *catalog, enum script script, struct redis_words *words,
                 redis_done *done, void *context);

void catalog_start_refill(struct catalog *catalog, const char *run);
