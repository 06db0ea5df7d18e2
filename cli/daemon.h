/* What `serve`, `dispatcher` and `worker` share: settings, the loop, signals and the way out. */
#pragma once

#include "dispatcher/dispatcher.h"
#include "worker/worker.h"

/* Starts zeroed. Each member may stay NULL. */
struct daemon {
    struct settings settings;
    struct host host;
    struct event_base *base;
    struct thrift *thrift;
    struct blob_store *store;
    struct dispatcher *dispatcher;
    struct worker *worker;
    const char *role;
    bool is_stopping;
};

#define OPTION_CONFIG(slot) \
    OPTION_TEXT("config", 'c', slot, "FILE", "Read settings from this YAML file")

/* Reads the settings, from `path` too unless it is NULL, and readies the process. */
bool daemon_init(struct daemon *daemon, const char *path, struct error *err);
void daemon_clear(struct daemon *daemon);

/* From now on the log and the metrics name this role. */
void daemon_take_role(struct daemon *daemon, const char *role);

/* Says why it could not start, as the log would if that is JSON. Returns the exit status. */
int daemon_fail(const struct daemon *daemon, const struct error *err);

/* Fails unless the settings name Kafka and Redis. */
bool daemon_require_fleet(const struct daemon *daemon, struct error *err);

/* Each needs the store. The worker also needs the host to be open, and root given up. */
bool daemon_start_dispatcher(struct daemon *daemon, struct error *err);
bool daemon_start_worker(struct daemon *daemon, struct error *err);

/* Runs until SIGTERM or SIGINT has stopped what was started. Returns the exit status. */
int daemon_run(struct daemon *daemon);

/* As a signal does. */
void daemon_stop(struct daemon *daemon);
