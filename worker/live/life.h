/* What the files that start, keep and stop live sandboxes share. */
#pragma once

#include "lib/base/cleanup.h"
#include "lib/loop/alarm.h"
#include "state/lives.h"
#include "worker/live/live.h"
#include "worker/live/lives.h"

#define NETWORK_LOST \
    "the sandbox's gateway has died, so it has no network until a pause and a resume"

struct lives {
    const struct worker_services *services;
    struct claims *claims;
    struct door *door;
    GHashTable *table; /* each life by its id, until Redis knows that it has stopped */
    size_t calls_out;

    struct alarm *beat;
    bool is_beating, must_beat, has_left;
    int64_t beat_sent_ms, deadline_ms;

    bool is_draining;
    int64_t grace_end_ms;
};

/* Counted: the table holds it, and so does each call that cannot be cancelled. */
struct life {
    struct live live;
    struct lives *lives;
    json_t *request; /* that started it; the texts below borrow from it */
    const char *project, *template, *saved;
    int64_t created_ms, lifetime_ms;

    enum live_state state;
    int64_t started_ms, expires_ms; /* on clock_boot_ms() */
    const char *reason;
    struct error why; /* it is pausing, or has stopped */
    bool is_unreported;

    struct size loan; /* of the worker's room */
    struct gateway *gateway;
    bool has_lost_network;
    struct digest_hex saving; /* the template that a pause under way has stored, or "" */
    struct alarm *alarm;
    void (*on_alarm)(struct life *life);
    GSList *waiters; /* streams to close once it has started, or paused */
};

static inline struct life *life_of(struct live *live)
{
    return (struct life *)live;
}

static inline bool life_has_stopped(const struct life *life)
{
    return life->state >= LIVE_PAUSED;
}

#define LIFE_FIELDS(life, ...) \
    LOG_FIELDS(.project = (life)->project, .sandbox = (life)->live.id, __VA_ARGS__)

/* life.c */

struct life *life_new(struct lives *lives);
void life_let_go(struct life *life);

/*
 * Around a call that cannot be cancelled. The first gives its context, which the callback must
 * declare as RETURNED_LIFE. The life may have stopped meanwhile.
 */
struct life *life_call_out(struct life *life);
void life_call_returned(struct life **life);
#define RETURNED_LIFE CLEANUP(life_call_returned) struct life

void life_after(struct life *life, int64_t delay_ms, void (*step)(struct life *life));

/* Tells Redis how it stands, and then closes `stream`, which may be NULL, with how that went. */
void life_report(struct life *life, struct stream *stream);

/* From now on it runs, for so long. */
void life_run(struct life *life, int64_t lifetime_ms);

/* Of one that runs. `reason` is static. */
void life_pause(struct life *life, const char *reason, const char *message);

/* Kills it, and tells Redis, its ties and its waiters. `state` is LIVE_LOST or LIVE_ENDED. */
void life_end(struct life *life, enum live_state state, const char *reason,
              const struct error *why);

/* The same, where Redis knows already, or is to give it to another worker. */
void life_forget(struct life *life, const struct error *why);

/* Counts and logs that it is now paused, lost or ended. */
void life_account(const struct life *life, enum live_state state, const char *reason);

/* What an operation on a sandbox that does not run is closed with. */
struct error life_absence(const char *cause);

/* birth.c: the operation "start". */
void life_start(struct lives *lives, json_t *request, struct stream *stream);

/* operations.c: the door's caller. */
void operations_serve(void *context, json_t *request, struct stream *stream);

/* lives.c */

/* One has left the table, or a call has returned. */
void lives_review(struct lives *lives);
