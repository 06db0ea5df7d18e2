/*
 * The requests that one hosted sandbox takes, as E2B's SDKs send them. Each blocks, for a bounded
 * time, and distrusts its reply. The key goes to worker.e2b.url alone, and into no error.
 */
#pragma once

#include "config/settings.h"
#include "lib/http/client.h"

/* Starts zeroed, but for `settings`. Nothing changes it once it is created. */
struct rental {
    const struct e2b_settings *settings;
    char id[128];
    char token[1024];
};

/* In an order, 0 leaves a size to the template. */
struct rental_terms {
    int64_t cores, memory_mib, disk_mib;
    bool has_internet;
};

/* One thread's way to the service. */
struct caller {
    struct rental *rental;
    struct http_client *client;
    const atomic_bool *is_interrupted; /* or NULL */
    unsigned status;                   /* of the last reply, or 0 if there was none */
    int64_t pause_ms;                  /* what that reply asked for before the next request */
};

bool service_create(struct caller *caller, const struct rental_terms *order, int64_t seconds,
                    struct error *err);
bool service_describe(struct caller *caller, struct rental_terms *terms, struct error *err);

/* The service kills the sandbox so many seconds from when it hears of this. */
bool service_set_timeout(struct caller *caller, int64_t seconds, struct error *err);

/* One that is gone already counts as deleted. */
bool service_delete(struct caller *caller, struct error *err);

/* These two act as root. */
bool service_upload(struct caller *caller, const char *path, GBytes *content, struct error *err);

/* Runs it with /bin/sh. The events are then to be read from caller->client. */
bool service_start(struct caller *caller, const char *script, struct error *err);

bool service_send_input(struct caller *caller, int64_t pid, const void *data, size_t size,
                        struct error *err);
