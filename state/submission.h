/* A job or a pipeline, as it is handed to Kafka and Redis. */
#pragma once

#include "lib/blob/blob.h"
#include "schemas/pipeline.h"
#include "schemas/project.h"
#include "schemas/result.h"
#include "state/state.h"

/* Enough of SHA-256 to tell two documents under one id apart. */
struct job_digest {
    uint8_t bytes[16];
};

struct job_digest job_digest_read(const struct redis_reply *reply);

enum reservation {
    RESERVATION_NEW,    /* nothing had its id */
    RESERVATION_UNSENT, /* an earlier submit reserved it, and Kafka may not have the job */
    RESERVATION_KNOWN,  /* the job is in */
};

/* Owns its members. Starts zeroed. */
struct submission {
    char *id, *queue;
    char *template; /* as the job names it, until submission_pin() */
    char *secrets;  /* the names of those that it needs, with spaces between; or NULL */
    char *labels;   /* as JSON, or NULL */
    char *sources;  /* the ids of the jobs whose outputs it needs, with spaces between; or NULL */
    char *webhook;  /* or NULL */
    char *trace;    /* its submitter's, which is no part of its document; or NULL */
    int64_t generation; /* how often it has been retried by hand */
    enum priority priority;
    struct size size;
    int64_t delay_ms, run_at_ms, expires_ms;
    bool at_most_once;
    struct concurrency concurrency;
    struct step_submission
        *steps; /* of a pipeline, whose queue and priority are its first step's */
    size_t step_count;
    GBytes *document;
    GBytes *digest;      /* of the document; may be NULL for a message that is no job */
    bool has_new_id;     /* which was just made up, and so is nobody else's */
    bool is_awaited;     /* its submitter waits for its result */
    bool has_head_start; /* it is reserved alone, and may start before Kafka has answered */

    /* From state_reserve_read(). */
    enum reservation reservation;
    int64_t accepted_ms; /* on Redis's clock; 0 if it is known, or a retry */
};

struct step_submission {
    GBytes *plan;          /* what flows.lua knows of it, as msgpack */
    GPtrArray *pages;      /* of GBytes: a list of items or a blob's name, as msgpack */
    struct submission job; /* its id is the step's name */
};

/*
 * For a job as its user wrote it, whose id must be set. Gives it the project's defaults, which its
 * digest leaves out, so that a repeat is still one after they have changed.
 */
bool submission_init(struct submission *submission, struct job *job, const struct project *project,
                     struct error *err);

/* For a job that was accepted earlier, under `digest`. */
bool submission_init_again(struct submission *submission, const struct job *job,
                           const struct job_digest *digest, struct error *err);

/*
 * The same two for a pipeline. Given a `store`, the first blocks, and moves lists of items there if
 * they would not fit a message.
 */
bool submission_init_pipeline(struct submission *submission, struct pipeline *pipeline,
                              const struct project *project, struct blob_store *store,
                              struct error *err);
bool submission_init_pipeline_again(struct submission *submission, const struct pipeline *pipeline,
                                    const struct job_digest *digest, struct error *err);

/*
 * Fixes the template by its digest; a pipeline's by one for each step, with commas between them.
 * One that is NULL or "" stays as it is.
 */
void submission_pin(struct submission *submission, const char *digests);

/* What would pin it as it is, to be freed; NULL if nothing is pinned. */
char *submission_pins(const struct submission *submission);

/* What records.view() shows of a new job that has just been accepted, but for labels and trace. */
struct summary submission_summary(const struct submission *job);

void submission_clear(struct submission *submission);

/* What it takes of a worker. A microVM needs memory of its own, beside the job's. */
struct size job_size(const struct job *job);
