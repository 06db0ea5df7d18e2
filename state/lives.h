/* Live sandboxes' records. Their ids are the fleet's, so one can be found without its project. */
#pragma once

#include "schemas/live.h"
#include "state/state.h"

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
