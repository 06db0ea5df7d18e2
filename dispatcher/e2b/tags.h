/* A template of E2B's is a name with tags, each of which stands for one of mayfly's. */
#pragma once

#include "dispatcher/api/call.h"

/* The work of a call that is about one such name. */
struct tagging {
    char *name;
    json_t *entries; /* the catalog's, by tag */

    /* Private. */
    call_step *then;
    json_t *tags;
    size_t next;
};

/*
 * Starts that work for the name in `tagged`, and goes on with `then`; or fails the call, as not
 * found if the name has no tag at all.
 */
void tags_gather(struct call *call, const char *tagged, call_step *then);

/* The id of the build that made this entry's template, and when it was named: new references. */
json_t *tags_build_of(const json_t *entry);
json_t *tags_time_of(const json_t *entry);
