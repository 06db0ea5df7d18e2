/* One live sandbox on this worker, from its start or resume to its pause or end. */
#pragma once

#include "lib/link/stream.h"
#include "schemas/live.h"
#include "worker/sandbox/task.h"
#include "worker/templates/roots.h"

struct live {
    const struct worker_services *services;
    const char *id;
    int64_t generation; /* 1, and one more with each resume */
    struct project *project;
    struct live_order *order;
    json_t *secrets; /* the value of each of live_order_secrets(), by name */
    struct root *root;
    struct sandbox *sandbox; /* ready, for as long as operations are served and ties hold */

    /* Each is NULL until its module needs it, which then ties it. */
    struct commands *commands;
    struct usage_history *usage;

    GQueue ties;
};

/* Where its commands and relative paths start; NULL for the user's home. */
static inline const char *live_workdir(const struct live *live)
{
    return live->order->job.workdir ?: root_manifest(live->root)->workdir;
}

/* Takes the stream, whose first note is `request`, borrowed. operations.c lists them. */
typedef void live_operation(struct live *live, json_t *request, struct stream *stream);

/* Whatever outlasts its call is tied to the sandbox, to be told when that stops. */
struct tie;

/*
 * `cut` fires at most once, with the tie already freed, and the newest first. Every task of the
 * sandbox is about to be gone with no callback, so it must let go of them, and of `live`. `why` is
 * for closing its stream with.
 */
struct tie *live_tie(struct live *live, void (*cut)(void *context, const struct error *why),
                     void *context);

/* Accepts NULL. */
void live_untie(struct tie *tie);
