/* A project's settings, which the fleet's operator writes. */
#pragma once

#include "schemas/bucket.h"
#include "schemas/job.h"
#include "schemas/webhook.h"

#define PROJECT_MAX_BYTES (256 * KIB)

struct project_limits {
    struct limits defaults, most; /* 0 where none is set */
};

struct quotas {
    int64_t running, waiting, sandboxes; /* 0 for no bound */
};

/* Sandboxes that each worker keeps ready. */
struct warm_pool {
    const char *template;
    int64_t size;
    enum runtime runtime;
    struct limits limits; /* 0 where it is the project's default */
    bool network;         /* for jobs that have one */
    bool live;            /* for live sandboxes, and not for jobs */
    json_t *preload;      /* NULL, or a list of Python's modules */
};

struct project {
    json_t *document; /* owned; the other members borrow from it */
    const char *name;
    struct project_limits limits;
    struct quotas quotas;
    enum runtime runtime;   /* the weakest that a job may ask for */
    json_t *warm;           /* NULL, or a list whose items project_warm_pool() reads */
    struct network network; /* the widest that a job may ask for */
    json_t *allow_private;  /* NULL, or a list of texts that destination_parse() takes */
    json_t *buckets;        /* NULL, or a list of bucket_table */
    struct webhook webhook;
};

extern const struct table project_table;

/* As job_read(). A project is counted, never changes, and may be read on any thread. */
struct project *project_read(json_t *document, enum typing typing, struct error *err);
struct project *project_hold(struct project *project);

/* For CLEANUP(): lets go of *project, which may be NULL. */
void project_drop(struct project **project);

/* The canonical document, as a new reference. */
json_t *project_write(const struct project *project);

/* With the limits that a job of the project has if it names the pool's and no others. */
struct warm_pool project_warm_pool(const struct project *project, size_t index);

/* Gives the job the project's default for each limit, or the runtime, that it leaves out. */
void project_fill_job(const struct project *project, struct job *job);

/* ERROR_FORBIDDEN, with the field, if the job asks for more than the project allows. */
bool project_check_job(const struct project *project, const struct job *job, struct error *err);
