/* What an id names: a job, a pipeline or a batch, as the server last described it. */
#pragma once

#include "cli/api.h"

/* As timeout(1) and shells use them. */
#define EXIT_TIMEOUT 124
#define EXIT_MAYFLY_FAILED 125
#define EXIT_CANNOT_START 126
#define EXIT_NO_SUCH_COMMAND 127
#define EXIT_SIGNAL(number) (128 + (number))
#define EXIT_CANCELLED 130

#define DEADLINE_NONE INT64_MAX

/* In the order in which an id is looked up. */
enum subject_kind {
    SUBJECT_JOB,
    SUBJECT_PIPELINE,
    SUBJECT_BATCH,
};

struct subject {
    const char *id; /* borrowed */
    enum subject_kind kind;
    bool lists_jobs; /* a pipeline's steps are to come with their jobs' ids */
    struct api_reply reply;
};

void subject_clear(struct subject *subject);

/* "job", "pipeline" or "batch". */
const char *subject_noun(const struct subject *subject);

/* Its route, followed by `suffix`, which may be ""; or with no id, its kind's. To be freed. */
char *subject_path(const struct subject *subject, const char *suffix, int64_t wait_ms);

/* Asks for whatever has `subject->id`, and sets its kind. */
bool subject_find(struct api *api, struct subject *subject, struct error *err);

/* Sets a batch's intake. */
bool subject_change(struct api *api, struct subject *batch, const json_t *change,
                    struct error *err);

/* Asks again, and lets the server take up to `wait_ms` for it to become final. */
bool subject_refresh(struct api *api, struct subject *subject, int64_t wait_ms, struct error *err);

/* Returns once it is final, or clock_boot_ms() has reached the deadline. */
bool subject_wait(struct api *api, struct subject *subject, int64_t deadline_ms, struct error *err);

/* Asks for a job's attempts that have ended. */
bool subject_attempts(struct api *api, const struct subject *job, struct api_reply *reply,
                      struct error *err);

/* Of a subject's or a step's JSON. */
bool state_is_final(const json_t *described);

/* The status with which a command reports how a final subject ended. */
int subject_exit_status(const struct subject *subject);

/* The same, from the `reason` of a job or a sandbox's command that did not succeed. */
int failure_exit_status(const json_t *job);

/* Prints the error as a note, and returns EXIT_MAYFLY_FAILED. */
int subject_fail(const struct error *err);
