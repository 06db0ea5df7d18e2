/* What a worker has to do as root, and then the giving up of root. */
#pragma once

#include <dirent.h>
#include <sys/types.h>

#include "schemas/job.h"
#include "state/state.h"
#include "worker/base_template.h"
#include "worker/runtimes/e2b/hosted.h"
#include "worker/runtimes/launcher.h"

struct account {
    uid_t uid;
    gid_t gid;
};

/* Starts zeroed. */
struct host {
    struct account account; /* whom the worker becomes */
    struct launcher *launcher;
    struct hosted *hosted; /* or NULL; with it there is no supplier, and no data folder */
    struct base_supplier *supplier;
    DIR *data;        /* open, since the account may not be able to reach it */
    struct size size; /* what jobs may use */
};

bool host_require_root(struct error *err);

/*
 * Before any thread or child, and as root unless its sandboxes are hosted. Runs one of each
 * runtime, to prove that every limit holds.
 */
bool host_open(struct host *host, const struct worker_settings *settings, struct error *err);
void host_close(struct host *host);

/* ERROR_INVALID, with the field, if the job asks for what this host's runtime cannot do. */
bool host_check_job(const struct host *host, const struct job *job, struct error *err);

/* In bytes; INT64_MAX if the kernel does not say. */
int64_t host_free_disk(const struct host *host);
int64_t host_free_memory(void);

/* Whether the disk of the data folder has too little room left to start a job on. */
bool host_disk_is_full(const struct host *host);

/* For good, unless it was not root. Before any thread. Makes only calls that are safe after a fork.
 */
bool account_become(struct account account, struct error *err);
