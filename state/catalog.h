/*
 * The catalog: named JSON documents that must outlive Redis. Each change is a new object in the
 * store before it is acknowledged, Redis has the latest of each, and a process keeps what it has
 * read until it hears of a change. Changes carry stamps, so any two copies can be merged.
 */
#pragma once

#include "lib/blob/blob.h"
#include "lib/pool/pool.h"
#include "schemas/project.h"
#include "state/state.h"

enum catalog_kind {
    CATALOG_PROJECT,
    CATALOG_KEY,
    CATALOG_SECRET,
    CATALOG_TEMPLATE, /* its "digest" is 64 hex digits */
    CATALOG_SANDBOX,  /* what a pause has saved: see state_live_pause() */
    CATALOG_SCHEDULE,
    CATALOG_KINDS,
};

extern const char *const catalog_kind_names[CATALOG_KINDS];

/* The `project` of every project's own entry. */
#define CATALOG_FLEET "-"

/* Names must have been checked, since they become parts of keys. Calls copy them. */
struct catalog_name {
    enum catalog_kind kind;
    const char *project, *name;
};

static inline struct catalog_name catalog_project_name(const char *project)
{
    return (struct catalog_name){CATALOG_PROJECT, CATALOG_FLEET, project};
}

/* Borrowed until the loop's next turn, and never to be changed. */
struct catalog_entry {
    json_t *document;
    struct project *project; /* of a CATALOG_PROJECT; `default` has one even if none was stored */
};

struct catalog;

/* Borrows everything. Blocking work goes to `pool`. */
struct catalog *catalog_new(struct event_base *base, const struct settings *settings,
                            struct state *state, struct blob_store *store, struct pool *pool);

/* Cuts its blocking work short. Call it before the pool is freed. Both accept NULL. */
void catalog_stop(struct catalog *catalog);

/* After the pool and the state. */
void catalog_free(struct catalog *catalog);

/* Give it every subject of state_listen(). */
void catalog_hear(struct catalog *catalog, const char *subject);

/* NULL unless this process has it at hand. */
const struct catalog_entry *catalog_peek(struct catalog *catalog, struct catalog_name name);

/* Gets `entry`, or else `err`, which is ERROR_NOT_FOUND for a name that is missing. */
typedef void catalog_found(void *context, const struct catalog_entry *entry,
                           const struct error *err);

/* Asks Redis. */
void catalog_read(struct catalog *catalog, struct catalog_name name, catalog_found *found,
                  void *context);

/* Calls `found` before it returns if the entry is at hand, and otherwise asks Redis. */
void catalog_find(struct catalog *catalog, struct catalog_name name, catalog_found *found,
                  void *context);

/* Gets an array of documents, borrowed, and the name to go on after or NULL; or else `err`. */
typedef void catalog_listed(void *context, json_t *documents, const char *cursor,
                            const struct error *err);

/* One page, by name, from after `after.name`, which may be NULL. Has only what was stored. */
void catalog_list(struct catalog *catalog, struct catalog_name after, catalog_listed *listed,
                  void *context);

enum catalog_change {
    CATALOG_CREATE, /* ERROR_CONFLICT if it exists */
    CATALOG_PUT,
    CATALOG_DELETE, /* ERROR_NOT_FOUND if it does not */
};

/* After an ERROR_UNAVAILABLE the change may yet take effect. */
typedef void catalog_written(void *context, bool existed, const struct error *err);

/* Copies `document`, which is NULL for a deletion. */
void catalog_write(struct catalog *catalog, struct catalog_name name, enum catalog_change change,
                   const json_t *document, catalog_written *written, void *context);
