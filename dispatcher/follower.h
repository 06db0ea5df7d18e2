/* A job of the dispatcher's own, from its submit to its result. */
#pragma once

#include "dispatcher/services.h"
#include "schemas/result.h"

struct follower_hooks {
    /* Gets the first MiB of each attempt's standard output, as it comes. */
    void (*output)(void *context, const char *data, size_t size);

    /* Gets the final result, borrowed; or else `err`, also if the dispatcher stops first. */
    void (*done)(void *context, const struct result *result, const struct error *err);
};

/* `document` is a job with an id. If it is refused at once, this fails and no hook fires. */
bool follower_start(struct services *services, const struct project *project, json_t *document,
                    const struct follower_hooks *hooks, void *context, struct error *err);
