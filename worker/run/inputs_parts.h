/* What inputs.c and locate.c share. */
#pragma once

#include <stdatomic.h>

#include "worker/run/inputs.h"

#define BARE_FOLDERS_MAX 16

struct input {
    const char *path;
    struct source source;
    char *key; /* of another job's archive; NULL if that job has no outputs */
    int64_t offset, length;
    bool may_be_missing;   /* its job, which a pipeline never made */
    struct digest content; /* of what comes from a job */
    size_t mount;          /* its place among those that are mounted */
    char *hint;            /* the key that its blob is likely to have; or NULL */
};

struct inputs {
    const struct worker_services *services;
    const char *project;
    const struct job *job;
    struct remote *remote;
    GArray *all;          /* of struct input */
    GStringChunk *texts;  /* of those that the job does not name itself */
    GPtrArray *unlocated; /* while it locates: inputs from other jobs, sorted by job */
    size_t hinted;        /* then: how many of `all` Redis has been asked about */
    const char *bare_folders[BARE_FOLDERS_MAX + 1];
    struct blob_reader *standard_input;
    atomic_bool was_held_up;
    void (*done)(void *context, const struct error *err);
    void *context;
};

static inline struct input *input_at(const struct inputs *inputs, size_t index)
{
    return &g_array_index(inputs->all, struct input, index);
}
