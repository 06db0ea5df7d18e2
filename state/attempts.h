/* A worker's side of the state: claiming jobs, keeping their leases, and ending attempts. */
#pragma once

#include "lib/base/id.h"
#include "schemas/result.h"
#include "state/state.h"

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
    struct id token; /* a new one for each claim; the same again if the reply was lost */
    int64_t lease_ms;
    int64_t most_jobs;
    struct size whole;          /* the largest job that it takes */
    struct size room, all_room; /* what is free now, and with no jobs */
    const struct elder *elders;
    size_t elder_count;
};

/* The reply is a list of claims. */
void state_claim(struct state *state, const struct claim_request *request, redis_done *done,
                 void *context);

/* Borrows from the reply. */
struct claim {
    struct attempt attempt;
    int64_t number;       /* of the attempt, from 1 */
    const char *template; /* its digest */
    const void *document;
    size_t document_size;
};

struct claim state_claim_read(const struct redis_reply *item);

/* The reply is a list of the tokens that have lost their jobs. */
void state_renew(struct state *state, const struct attempt *attempts, size_t count,
                 int64_t lease_ms, redis_done *done, void *context);

enum verdict {
    VERDICT_FINISHED,  /* the job succeeded or failed */
    VERDICT_LOST,      /* mayfly failed after the command had started */
    VERDICT_UNSTARTED, /* mayfly failed before that, so the attempt does not count */
};

struct ending {
    struct attempt attempt;
    enum verdict verdict;
    const char *cause; /* of a loss */
    enum reason reason;
    int64_t exit_code;
    GBytes *outcome;
    GBytes *tails[LOG_STREAMS];
};

/* Safe to repeat. */
void state_finish(struct state *state, const struct ending *endings, size_t count, redis_done *done,
                  void *context);

/* Bytes of a live log. All before `start` is in the object store. */
struct log_piece {
    enum log_stream stream;
    int64_t start, offset;
    GBytes *bytes;
};

/* The reply is 0 if the piece does not follow the last: then send all from `start`. */
void state_log_append(struct state *state, struct attempt attempt, const struct log_piece *piece,
                      redis_done *done, void *context);

/* Announces a worker of this size, and takes back jobs whose leases have run out. */
void state_upkeep(struct state *state, struct size whole, const char *base_template,
                  redis_done *done, void *context);
