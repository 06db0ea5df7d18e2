/* A worker's side of the state: claiming jobs, keeping their leases, and ending attempts. */
#pragma once

#include "lib/base/id.h"
#include "lib/digest/digest.h"
#include "schemas/result.h"
#include "state/admission.h"

/* One run of one job. Only the holder of the token can change the job. */
struct attempt {
    const char *project, *id, *token;
};

/* A job that a worker has run for ELDER_AGE_MS or more. */
struct elder {
    int64_t age_ms;
    struct size size;
};

#define ELDER_AGE_MS (2 * SECOND_MS)

struct claim_request {
    struct id worker;
    const char *run;    /* of Redis, as the worker last rejoined it */
    const char *queues; /* as ",a,b,", or NULL for all */
    struct id token;    /* a new one for each claim; the same again if the reply was lost */
    int64_t lease_ms;
    int64_t most_jobs;
    struct size whole;          /* the largest job that it takes */
    struct size room, all_room; /* what is free now, and with no jobs */
    const struct elder *elders;
    size_t elder_count;
    int64_t most_ahead; /* of its jobs, how many may be beyond its room */
};

void state_claim(struct state *state, const struct claim_request *request, redis_done *done,
                 void *context);

struct claim_reply {
    int64_t again_ms; /* how long until it is worth asking again with no notice, or -1 */
    const struct redis_reply *claims;
    bool is_drained; /* no job is ready, so a notice will come before there is one */
};

struct claim_reply state_claim_reply(const struct redis_reply *reply);

/* Borrows from the reply. */
struct claim {
    struct attempt attempt;
    int64_t number; /* of the attempt, from 1 */
    int64_t generation, earlier_failures;
    int64_t serial; /* counts the claims that never started too */
    struct job_digest digest;
    int64_t waited_ms;    /* since it was due */
    const char *trace;    /* see trace.h */
    const char *template; /* its digest */
    const void *document;
    size_t document_size;
    bool is_ahead; /* it has to wait for room */
};

struct claim state_claim_read(const struct redis_reply *item);

void state_renew(struct state *state, const char *run, const struct attempt *attempts, size_t count,
                 int64_t lease_ms, redis_done *done, void *context);

enum standing {
    STANDING_UNKNOWN, /* Redis is another run, which the worker has to rejoin first */
    STANDING_HELD,
    STANDING_CANCELLED, /* and still held */
    STANDING_LOST,
};

enum standing state_renew_read(const struct redis_reply *reply, size_t index);

/* A claim that Redis may have forgotten. */
struct reclaim {
    struct claim claim;
    int64_t age_ms;
    struct submission job;
};

void state_rejoin(struct state *state, const struct reclaim *reclaims, size_t count,
                  int64_t lease_ms, redis_done *done, void *context);

enum verdict {
    VERDICT_FINISHED,  /* the job succeeded or failed */
    VERDICT_LOST,      /* mayfly failed after the command had started */
    VERDICT_RETURNED,  /* the same, but it cannot be the job that brought this about */
    VERDICT_UNSTARTED, /* mayfly failed before the start, so the attempt does not count */
};

struct ending {
    struct attempt attempt;
    enum verdict verdict;
    bool was_cancelled; /* which Redis may have forgotten */
    int64_t pause_ms;   /* before the job is tried again; -1 if one that finished is not */
    const char *cause;  /* of a loss */
    enum reason reason;
    int64_t exit_code;
    GBytes *outcome;
    GBytes *tails[LOG_STREAMS];
    struct digest_hex work;   /* for state_cache_read() to find it by; or "" */
    int64_t ahead_ms, ago_ms; /* how long it waited in its worker: to start, and to be sent */
};

/* Safe to repeat. */
void state_finish(struct state *state, const struct ending *endings, size_t count, redis_done *done,
                  void *context);

/* Bytes of a live log. All before `start` is in the object store. */
struct log_piece {
    struct log_name log;
    int64_t start, offset;
    GBytes *bytes;
};

/* The reply is 0 if the piece does not follow the last: then send all from `start`. */
void state_log_append(struct state *state, struct attempt attempt, const struct log_piece *piece,
                      redis_done *done, void *context);

/* `progress` is from progress_write(). */
void state_progress(struct state *state, struct attempt attempt, const json_t *progress,
                    redis_done *done, void *context);

struct announcement {
    const char *worker;
    const char *report; /* as JSON; NULL as it leaves */
    struct size whole;
    const char *base_template;
};

/* Announces a worker, and takes back jobs whose leases have run out, among other chores. */
void state_upkeep(struct state *state, const struct announcement *announcement, redis_done *done,
                  void *context);

/* Borrows from the reply. */
struct upkeep {
    const char *run; /* changes whenever Redis may have lost data */
    bool has_more;
};

struct upkeep state_upkeep_read(const struct redis_reply *reply);
