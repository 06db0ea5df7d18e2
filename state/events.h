/* A project's recent events, and the deliveries of its webhooks. */
#pragma once

#include "state/state.h"

/* What events.unfold() made, as one line of JSON. A job's has its summary, or its result. */
GString *stored_event_format(const char *project, const struct redis_reply *event, bool with_result,
                             struct error *err);
const char *stored_event_type(const struct redis_reply *event);

/* Listening. */

/* As "1767225600000-3". */
struct event_id {
    char text[40];
};

bool event_id_parse(const char *text, struct event_id *id);
bool event_id_is_before(const struct event_id *id, const struct event_id *other);

/* Reads on from `after`, or from the present if that is "", and up to `last` unless it is NULL. */
void state_events(struct state *state, const char *project, const struct event_id *after,
                  const struct event_id *last, redis_done *done, void *context);

struct event_page {
    struct event_id reached;
    bool has_gap; /* some of those after `after` are not kept */
    bool has_more;
    const struct redis_reply *items; /* each an id and an event */
};

struct event_page state_events_read(const struct redis_reply *reply);

/* Delivering. */

/* One try at a delivery, which is leased to whoever took it. */
struct hook_try {
    char *project, *id, *url, *trace;
    int64_t number; /* from 1 */
    int64_t age_ms; /* of its event, when it was taken */
    /* How it went. */
    int64_t took_ms, status;
    char *error;      /* NULL if it was delivered */
    int64_t pause_ms; /* until the next try, or -1 for none */
};

void hook_try_clear(struct hook_try *try);

/* Records the tries, which are pointers to struct hook_try, and takes up to `room` new ones. */
void state_hooks_take(struct state *state, const GPtrArray *tries, int64_t room, int64_t lease_ms,
                      redis_done *done, void *context);

struct hook_share {
    int64_t next_ms; /* until more is due, or -1 */
    const struct redis_reply *items;
};

struct hook_share state_hooks_take_read(const struct redis_reply *reply);

/* Fills in *try from one of a share's items, and returns its event. */
const struct redis_reply *hook_try_read(const struct redis_reply *item, struct hook_try *try);

/* The record. */

extern const char *const hook_state_names[]; /* ends with NULL */

/* A filter that is NULL lets every delivery through. */
struct hook_query {
    const char *project, *subject, *state;
    int64_t cursor; /* 0 at the start */
    int64_t most;
};

void state_hooks_list(struct state *state, const struct hook_query *query, redis_done *done,
                      void *context);

/* Appends the deliveries to `list`, as the API shows them. Returns the cursor, or 0 at the end. */
int64_t state_hooks_list_read(const struct redis_reply *reply, json_t *list);
