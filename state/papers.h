/* Reading what a job was asked to do. */
#pragma once

#include "state/state.h"

void state_papers(struct state *state, const char *project, const char *id, redis_done *done,
                  void *context);

/* All are empty if there is no such job. */
struct papers {
    const struct redis_reply *view, *batches;
    const struct redis_reply *document; /* packed; Redis has it from admission until success */
};

struct papers state_papers_read(const struct redis_reply *reply);
