/*
 * A job's dealings with servers that are not the fleet's: its inputs by URL, and its deliver_to.
 * Credentials stay in the worker. Whatever such a server does wrong is an ERROR_INVALID, and so is
 * the job's fault. A transfer that was called off fails with the errnum ECANCELED.
 */
#pragma once

#include "schemas/project.h"
#include "worker/run/feed.h"
#include "worker/services.h"

struct remote;

/* On the loop. Borrows everything. `secrets` has their values by name. */
struct remote *remote_new(const struct worker_services *services, const struct project *project,
                          const json_t *secrets, const _Atomic int64_t *until_ms);

/* Accepts NULL. */
void remote_free(struct remote *remote);

/*
 * Transfers fail once their time is over: the longer of `timeout_ms` and egress.transfer from now.
 * It starts out over. Both may be called while a thread transfers.
 */
void remote_grant_time(struct remote *remote, int64_t timeout_ms);
void remote_end_time(struct remote *remote);

/* Blocks. Writes the input's entries. Past `disk_bytes` it is ERROR_TOO_LARGE, with ENOSPC. */
bool remote_send_input(struct remote *remote, const struct source *source, struct entry entry,
                       int64_t disk_bytes, int fd, struct error *err);

/* The bucket behind an s3:// URL, until the next call. The key goes to *key. */
struct blob_store *remote_bucket(struct remote *remote, const char *url, enum bucket_access access,
                                 const char **key, struct error *err);
