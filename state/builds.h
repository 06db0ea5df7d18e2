/*
 * The records of builds that dispatchers carry out. Redis alone has them, for a day. A build that
 * has not ended is under a lease, and reads as failed once that has run out.
 */
#pragma once

#include "state/state.h"

enum build_status {
    BUILD_UNKNOWN,
    BUILD_WAITING,
    BUILD_BUILDING,
    BUILD_READY,
    BUILD_ERROR,
};

extern const char *const build_status_names[];

struct build_change {
    const char *project, *id;
    enum build_status from, to;
    int64_t lease_ms;
    const json_t *note; /* replaces the record's, unless it is NULL */
    size_t first_line;  /* how many lines come before `lines`, so that a repeat adds none */
    const json_t *lines;
};

/* Gets the note as it was before, borrowed; or else `err`. */
typedef void build_changed(void *context, json_t *note, const struct error *err);

/* ERROR_CONFLICT if its status is not `from`; ERROR_OVER_QUOTA if too many are building. */
void state_build_change(struct state *state, const struct build_change *change,
                        build_changed *changed, void *context);

/* Borrowed. */
struct build_record {
    enum build_status status;
    bool has_lapsed; /* which is why its status is BUILD_ERROR */
    json_t *note, *lines;
};

typedef void build_found(void *context, const struct build_record *record, const struct error *err);

struct build_query {
    const char *project, *id;
    int64_t first_line, most_lines;
};

void state_build_find(struct state *state, struct build_query query, build_found *found,
                      void *context);
