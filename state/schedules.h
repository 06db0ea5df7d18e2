/* Where schedules stand, and their ticks. lua/ticks.lua makes the choices. */
#pragma once

#include "schemas/cron.h"
#include "state/blocking.h"
#include "state/catalog.h"

/* What a dispatcher is to do for one schedule, and how that went. Owns its text. */
struct errand {
    char *project, *name;
    int64_t turn;
    enum errand_outcome {
        ERRAND_DONE,
        ERRAND_REFUSED,
        ERRAND_FAILED, /* and is worth another try */
    } outcome;
    char *message;
    struct cron_leap leap;
};

void errand_free(void *errand);

/* Borrows from the reply. */
struct errand_orders {
    const char *cron, *timezone;
    int64_t after_ms, until_ms; /* for cron_leap(), with `kept` */
    size_t kept;
    const char *json; /* the schedule, if its run for `after_ms` is to be sent; or "" */
};

struct errand *errand_read(const struct redis_reply *item, struct errand_orders *orders);

/* A dispatcher that has errands must call within this time, or others are given them. */
#define ERRAND_RENEWAL_MS 100

struct errand_request {
    const char *dispatcher;
    bool is_busy;
    int64_t room;
    struct errand *const *reports;
    size_t report_count;
};

void state_errands_take(struct catalog *catalog, struct errand_request request, redis_done *done,
                        void *context);

/* Returns the list of errands. *wait_ms is until more is due, or negative. */
const struct redis_reply *state_errands_read(const struct redis_reply *reply, int64_t *wait_ms);

/* One schedule with its history, or with no `name` a page of those after `after`. */
void state_schedules(struct catalog *catalog, const char *project, const char *name,
                     const char *after, redis_done *done, void *context);

/* These read its reply as the API answers, and return new references. */
json_t *schedules_page(const struct redis_reply *reply);
json_t *schedules_one(const struct redis_reply *reply, bool with_work);

void state_schedule_note_run(struct state *state, const char *project, const char *name,
                             int64_t tick_ms, redis_done *done, void *context);

/* Adds the digests of the blobs that schedules name, or named after `ended_ms`, to a set. */
bool schedules_keep_blobs(struct blocking *redis, const char *project, int64_t ended_ms,
                          GHashTable *digests, struct error *err);
