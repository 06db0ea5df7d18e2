/* Reading jobs, batches and live logs. */
#pragma once

#include "lib/base/cleanup.h"
#include "schemas/batch.h"
#include "schemas/result.h"
#include "schemas/trace.h"
#include "state/state.h"

/* A job as Redis holds it. Starts zeroed. Its text is borrowed from the reply. */
struct stored_job {
    struct result result;
    json_t *outcome_document;
    struct trace_parts trace;
};

/* Reads a job's view. ERROR_NOT_FOUND if it is empty, with a message that names `id`. */
bool stored_job_read(struct stored_job *job, const struct redis_reply *view, const char *id,
                     struct error *err);
void stored_job_clear(struct stored_job *job);

/* ERROR_CONFLICT if the job has not ended, and so has no outputs yet. */
bool result_check_final(const struct result *result, struct error *err);

/* The reply is a view. */
void state_job(struct state *state, const char *project, const char *id, redis_done *done,
               void *context);

/* The same, but with no outcome or logs if the job ended as the attempt `token`, if not NULL. */
void state_job_unless(struct state *state, const char *project, const char *id, const char *token,
                      redis_done *done, void *context);
bool stored_job_ended_as(const struct stored_job *job, const char *token);

#define JOBS_PER_READ 200

/* The reply is a list of views, without logs: one for each job, or for the first if they are large.
 */
void state_jobs(struct state *state, const char *project, const char *const *ids, size_t count,
                redis_done *done, void *context);

/* The reply is the view of a job that succeeded with this ending.work, or is empty. */
void state_cache_read(struct state *state, const char *project, const char *work, redis_done *done,
                      void *context);

void state_batch(struct state *state, const char *project, const char *id, redis_done *done,
                 void *context);

struct batch {
    enum job_state state;
    enum intake intake;
    int64_t total;
    int64_t counts[JOB_CANCELLED + 1];
};

bool state_batch_read(const struct redis_reply *reply, const char *id, struct batch *batch,
                      struct error *err);

/* A filter that is NULL lets every job through. */
struct job_query {
    const char *project, *batch, *queue;
    const char *state;       /* or several, with spaces between */
    const GPtrArray *labels; /* keys and values by turns */
    const char *cursor;
    bool wants_pipelines; /* in place of jobs */
    int64_t most_jobs;
};

bool state_is_cursor(const char *text);

/* One call searches for a millisecond or two, so it may find nothing before the end. */
void state_list(struct state *state, const struct job_query *query, redis_done *done,
                void *context);

struct job_page {
    const char *cursor; /* NULL at the end */
    const struct redis_reply *views;
};

struct job_page state_list_read(const struct redis_reply *reply);

/* The reply is empty if there is no such job. */
void state_attempts(struct state *state, const char *project, const char *id, int64_t first,
                    redis_done *done, void *context);

struct attempt_page {
    int64_t next; /* 0 at the end */
    const struct redis_reply *views;
};

struct attempt_page state_attempts_read(const struct redis_reply *reply);

struct log_query {
    const char *lane; /* NULL for the job's own log */
    bool checks_lane; /* which takes a look at the job's document */
    enum log_stream stream;
    int64_t offset;
    int64_t attempt; /* 0 for the latest, or for the coming one if it follows a queued job */
    bool follows;
};

void state_log(struct state *state, const char *project, const char *id,
               const struct log_query *query, redis_done *done, void *context);

struct live_log {
    int64_t attempt;
    const struct redis_reply *view;
    bool is_attempts_view; /* or else the job's, which has no such attempt */
    int64_t stored_bytes;  /* all before this is in the object store; -1 if Redis has no part */
    const char *data;      /* from the offset asked for, unless that is before stored_bytes */
    size_t size;
    bool lacks_lane; /* so says the job's document, which Redis does not always have */
};

struct live_log state_log_read(const struct redis_reply *reply);
