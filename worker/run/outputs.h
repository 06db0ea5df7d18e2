/* Stores what a job left behind, as one tar archive. */
#pragma once

#include "lib/blob/blob.h"
#include "state/attempts.h"
#include "worker/sandbox/task.h"

/* Starts zeroed, and owns its members. */
struct harvest {
    json_t *outputs, *offsets; /* as in struct outcome */
    char *value;               /* the text of result.json, or an object of the lanes' */
    char *value_fault;         /* or why that was refused */
    char *note;                /* about what was left out */
};

void harvest_clear(struct harvest *harvest);

struct pack_bounds outputs_bounds(const struct limits *limits);

/*
 * Reads the entry stream of sandbox_pack(), and blocks. ERROR_INVALID and ERROR_TOO_LARGE are the
 * job's fault. *is_cut_short is set if the stream broke off, for which the sandbox has the cause.
 */
bool outputs_store(struct blob_store *store, struct attempt attempt, const struct job *job, int fd,
                   struct harvest *harvest, bool *is_cut_short, struct error *err);
