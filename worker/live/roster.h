/* The commands that a live sandbox runs and has lately run. Their records also go to Redis. */
#pragma once

#include "worker/live/command.h"

struct commands {
    struct live *live;
    struct spool *spool;
    GQueue running, ended; /* the newest first; those that are starting count as running */
    int64_t last_id;
    int64_t oom_kills; /* as last measured */

    /* Private. */
    size_t ended_bytes;
    json_t *unsaved; /* records, by id */
    struct alarm *saving;
};

/* Makes it when it is first needed. It lasts until the sandbox's ties are cut. */
struct commands *roster_of(struct live *live);

/* After each change of a command's phase, the first too. The roster takes over its first count. */
void roster_note(struct live_command *command);

/* `selector` is {"id"}, {"pid"} or {"tag"}. The newest that runs, or else the newest; or NULL. */
struct live_command *roster_find(struct live *live, json_t *selector, struct error *err);
