/* One call of lifecycle.h, from its start to its callback. For this folder only. */
#pragma once

#include "dispatcher/live/lifecycle.h"
#include "dispatcher/live/reach.h"
#include "lib/loop/alarm.h"

struct change {
    struct services *services;
    char *project, *id;
    live_found *found;
    void *context;
    json_t *request; /* for its worker */

    /* Of a start. */
    struct live_order *order;
    struct live_placing placing;
    int64_t lifetime_ms;
    struct error refusal; /* the last worker's */
    struct watch *watch;
    struct alarm *alarm;
    bool has_news, is_asleep;

    /* Of a kill: the record as it was, which borrows from `texts`. */
    struct live_record before;
    GStringChunk *texts;
};

struct change *change_new(struct live_name name, live_found *found, void *context);

/* A live_found that ends the change, and frees it. */
void change_conclude(void *context, const struct live_record *record, const struct error *err);

/* A reach_answered that ends it, with the record as it then stands. */
void change_on_answered(void *change, json_t *note, const struct error *err);

static inline struct live_name change_name(const struct change *change)
{
    return (struct live_name){change->services, change->project, change->id};
}
