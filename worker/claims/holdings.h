/* What the parts of claims share: claiming, starting, keeping leases, and reporting. */
#pragma once

#include "lib/loop/alarm.h"
#include "worker/claims/claims.h"
#include "worker/run/run.h"

/* After Redis or this worker has failed, so that neither is tried in a tight loop. */
#define PAUSE_MS (SECOND_MS / 2)

/* A job that this worker holds, or has just held. */
struct holding {
    struct claims *claims;
    struct run *run;
    GList link; /* in `running`, then `ended`, then `recent` */
    int64_t claimed_ms, deadline_ms, ended_us, reported_ms;
    size_t place_in_renewal; /* from 1; 0 if it is not in the one that is under way */
    bool was_ahead, has_room;
    int64_t ahead_ms; /* for how long */
};

struct claims {
    const struct worker_services *services;
    GQueue running, ended, recent;
    struct alarm *pump, *tick, *grace, *due;
    bool is_draining, is_out_of_grace;

    /* Claiming */
    struct claim_request request; /* owns its text */
    bool may_find_work, is_claiming, is_drained;
    bool must_repeat_claim; /* its reply was lost */
    int64_t claim_sent_ms, claims_resume_ms;
    GQueue borrowers; /* who wait until the room is known again */

    /* Ahead */
    GQueue ahead; /* those of `running` that wait for room, in their order */
    struct alarm *patience;
    int64_t ahead_since_ms; /* they all come with one reply */
    bool has_rival;         /* a line has opened since the last claim, and may come before them */
    int64_t last_end_us, gap_us; /* the running mean of the time between two ends */

    /* Leases */
    bool is_renewing, must_renew_all;
    int64_t renewal_sent_ms;
    char *joining_run; /* while claims are being sent to it */
    size_t joining_calls;
    bool has_joining_failed;

    /* Reports */
    size_t finishing; /* how many of `ended` are on their way to Redis */
    size_t recent_bytes;
    int64_t finishes_resume_ms;
};

void room_add(struct size *room, struct size size, int sign);

/* Starts the job's run, or queues it if it is ahead. */
void ahead_take(struct holding *holding);

/* Starts those that there now is room for. */
void ahead_advance(struct claims *claims);

/* Frees the room of a job that has ended, and notes the pace. */
void ahead_leave(struct holding *holding);

/* Hands all that wait back to Redis. The context is the claims. */
void ahead_give_up(void *context);

/* How many the next claim should ask for. */
int64_t ahead_wanted(const struct claims *claims);

/* Renews the leases that are a quarter spent, or all if that was asked for. */
void leases_renew(struct claims *claims);

/* Sends the endings that have gathered. */
void reports_send(struct claims *claims);

/* Forgets the reports that Redis has had since before `before_ms`. */
void reports_forget(struct claims *claims, int64_t before_ms);

/* Has the recent ones sent once more. */
void reports_repeat(struct claims *claims);

/* Forgets them all, sent or not. */
void reports_clear(struct claims *claims);
