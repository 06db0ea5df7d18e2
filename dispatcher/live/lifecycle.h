/*
 * The life of a live sandbox, for /v1/sandboxes and for E2B's routes alike. These copy what they
 * are given, and cannot be cancelled. Errors are as for reach_open().
 */
#pragma once

#include "dispatcher/services.h"
#include "state/lives.h"

/* Gets the record, borrowed, or else `err`. */
typedef void live_found(void *context, const struct live_record *record, const struct error *err);

/* One sandbox. A `project` of NULL stands for any. */
struct live_name {
    struct services *services;
    const char *project, *id;
};

/* Answers once it runs. ERROR_UNAVAILABLE if the fleet is full. Its order has been checked.
 * If that has a job.id, then for an hour another with the same gives the same sandbox.
 */
void live_create(struct services *services, const char *project, const struct live_order *order,
                 live_found *found, void *context);

/* In any state. */
void live_find(struct live_name name, live_found *found, void *context);

/* It ends `lifetime_ms` from now, or if `only_longer` no sooner than it would have. */
void live_extend(struct live_name name, int64_t lifetime_ms, bool only_longer, live_found *found,
                 void *context);

/* Answers once its files are stored. ERROR_CONFLICT unless it runs. */
void live_pause(struct live_name name, live_found *found, void *context);

/*
 * Answers once it runs, whoever has resumed it, and waits out a pause that is under way. A lifetime
 * of 0 is that of its order. One that runs already is left as it is.
 */
void live_resume(struct live_name name, int64_t lifetime_ms, live_found *found, void *context);

/* Ends it in any state, and gives the record as it was before. */
void live_kill(struct live_name name, live_found *found, void *context);

/* Replaces its network policy, and checks it. One that began with `none` has no network to change.
 */
void live_set_network(struct live_name name, const json_t *network, live_found *found,
                      void *context);

/* Gets the template as the API lists it, borrowed: {name, id, digest, sandbox, ...}; or `err`. */
typedef void live_snapshot_made(void *context, json_t *template, const struct error *err);

/* Of one that runs or is paused. Makes up a name if `template_name` is NULL. */
void live_snapshot(struct live_name name, const char *template_name, live_snapshot_made *made,
                   void *context);

struct live_query {
    const char *project; /* NULL for the running ones of every project */
    bool is_past;        /* those that have ended, in place of the others */
    bool is_oldest_first;
    const char *cursor; /* or NULL */

    /* Returns false to stop short of this record, at which the next page then starts. */
    bool (*visit)(void *context, const struct live_record *record);

    /* `cursor` is NULL after the last record. */
    void (*done)(void *context, const char *cursor, const struct error *err);
};

/* The newest first, unless it is told otherwise. */
void live_list(struct services *services, const struct live_query *query, void *context);

/* As /v1/sandboxes shows it, as a new reference. */
json_t *live_describe(const struct live_record *record);
