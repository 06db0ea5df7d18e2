/* Live sandboxes' records. Their ids are the fleet's, so one can be found without its project. */
#pragma once

#include "schemas/live.h"
#include "state/catalog.h"

/* Borrows from a reply. Its times are in ms since the epoch, or 0. */
struct live_record {
    const char *id, *project;
    enum live_state state;
    int64_t generation;
    const char *order;    /* JSON, of live_order_write() */
    const char *template; /* the digest, in hex */
    const char *saved;    /* that of the template which its last pause made, or "" */
    int64_t created_ms, started_ms, expires_ms, stopped_ms;
    const char *reason, *message;          /* why it does not run, or "" */
    const char *worker, *address, *secret; /* where it runs, and the key to that; or "" */
};

struct live_record live_record_read(const struct redis_reply *reply);

/* Whether it can never run again. */
bool live_record_is_past(const struct live_record *record);

/*
 * For a dispatcher. These go through the catalog, which may know of pauses that Redis has lost, and
 * a refusal comes as an error. A reply's second item is a record, or for a list a page of them.
 */

struct live_placing {
    const char *project, *id;
    const struct live_order *order;
    bool is_new;
    const char *once;    /* or NULL: for an hour, another with this key gives the same sandbox */
    int64_t generation;  /* of an earlier try, or 0 */
    GPtrArray *refusers; /* the workers of those tries */
};

/*
 * The reply's third item is 1 if the record's worker is now to be told to start it, and its fourth
 * if the caller is to ask again in a while.
 */
void state_live_place(struct catalog *catalog, const struct live_placing *placing, redis_done *done,
                      void *context);

/* `project` may be NULL. With `kills` the record is as it was before. */
void state_live_read(struct catalog *catalog, const char *project, const char *id, bool kills,
                     redis_done *done, void *context);

/* The reply's third item is where the next page starts, or "". */
void state_live_list(struct catalog *catalog, const char *project, const char *start, bool is_past,
                     bool is_oldest_first, redis_done *done, void *context);

/* For a worker. */

struct live_report {
    const char *project, *id, *worker;
    int64_t generation, created_ms;
    const char *order, *template;
    enum live_state state;
    int64_t age_ms, left_ms;
    const char *reason, *message;
};

/* The reply is 0 if the sandbox is no longer that worker's to run. */
void state_live_report(struct state *state, const struct live_report *report, redis_done *done,
                       void *context);

/* Makes the sandbox a paused one, whose files are those of the template `saved`. */
void state_live_pause(struct catalog *catalog, const struct live_report *report, const char *saved,
                      catalog_written *written, void *context);

/* Deletes what its pauses have saved. */
void state_live_forget(struct catalog *catalog, const char *project, const char *id,
                       catalog_written *written, void *context);

struct live_host {
    const char *worker, *address, *secret;
    struct size size;
    bool is_open;
    int64_t lease_ms; /* 0 as it leaves */
};

/* `ids` is of all that it holds. lua/live_beat.lua describes the reply. */
void state_live_beat(struct state *state, const struct settings *settings,
                     const struct live_host *host, const GList *ids, redis_done *done,
                     void *context);
