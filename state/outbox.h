/* Events that wait in Redis until Kafka has them. */
#pragma once

#include "schemas/event.h"
#include "state/state.h"

/* Names a share of events, so that they can be dropped. Zeroed, it names none. */
struct receipt {
    char position[48];
    int64_t bytes;
};

/* Drops what `sent` names and takes the next share, unless another dispatcher is at work. */
void state_outbox_take(struct state *state, const char *dispatcher, const struct receipt *sent,
                       redis_done *done, void *context);

/* Returns the list of events, which may be empty. */
const struct redis_reply *state_outbox_read(const struct redis_reply *reply,
                                            struct receipt *receipt);

/* Borrows from the reply. */
struct outbox_event {
    const char *project;
    const char *trace;              /* or "" */
    const struct redis_reply *view; /* of a job that finished; NULL for a rejection */
    const char *steps;              /* their names, if that is a pipeline; or else "" */
    struct rejection rejection;
    const void *original; /* the message that was rejected, or what restores the job */
    size_t original_size;
};

struct outbox_event outbox_event_read(const struct redis_reply *item);
