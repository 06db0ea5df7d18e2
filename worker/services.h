/* What a worker's parts work with. */
#pragma once

#include "lib/blob/blob.h"
#include "lib/pool/pool.h"
#include "state/catalog.h"
#include "state/state.h"
#include "state/surroundings.h"
#include "worker/host.h"
#include "worker/sandbox/gateway.h"
#include "worker/sandbox/pool.h"

struct worker_services {
    struct event_base *base;
    const struct settings *settings;
    struct state *state;
    struct catalog *catalog;
    struct blob_store *store;
    struct pool *threads;
    const struct host *host;
    struct sandbox_pool *sandboxes;
    struct roots *roots;
    struct warm *warm;
    struct surroundings *surroundings;
    struct gateways *gateways;
    struct savings *savings;
    struct spools *spools;
    struct pages *pages;
};
