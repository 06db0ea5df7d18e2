/* What an id on the command line names: a job or a batch, as the server last described it. */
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

struct subject {
    const char *id; /* borrowed */
    bool is_batch;
    struct api_reply reply;
};

void subject_clear(struct subject *subject);

/* Asks for the job `subject->id`, and for the batch if there is no such job. */
bool subject_find(struct api *api, struct subject *subject, struct error *err);

/* Asks again, and lets the server take up to `wait_ms` for it to become final. */
bool subject_refresh(struct api *api, struct subject *subject, int64_t wait_ms, struct error *err);

/* Returns once it is final, or clock_boot_ms() has reached the deadline. */
bool subject_wait(struct api *api, struct subject *subject, int64_t deadline_ms, struct error *err);

/* Asks for a job's attempts that have ended. */
bool subject_attempts(struct api *api, const struct subject *job, struct api_reply *reply,
                      struct error *err);

/* Of a job's or a batch's JSON. */
bool state_is_final(const json_t *described);

/* The status with which a command reports how a final subject ended. */
int subject_exit_status(const struct subject *subject);

/* Prints the error as a note, and returns EXIT_MAYFLY_FAILED. */
int subject_fail(const struct error *err);
