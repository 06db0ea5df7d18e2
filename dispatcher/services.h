/* What the dispatcher's requests work with. */
#pragma once

#include "dispatcher/watches.h"
#include "lib/blob/blob.h"
#include "lib/kafka/producer.h"
#include "lib/pool/pool.h"
#include "state/catalog.h"
#include "state/readiness.h"
#include "state/state.h"
#include "state/surroundings.h"

struct services {
    struct event_base *base;
    const struct settings *settings;
    struct state *state;
    struct catalog *catalog;
    struct readiness *readiness;
    struct kafka_producer *producer; /* NULL with no Kafka */
    struct blob_store *store;
    struct pool *pool;
    struct watches *watches;
    struct convoys *convoys;
    struct outcomes *outcomes;
    struct links *links;
    struct surroundings *surroundings;
    GSList *channels; /* of api/events.c */
    GQueue proxies;   /* of previews/proxy.c */

    /* Of e2b/signature.c. */
    struct signature_search *signature_search; /* NULL while no request waits for one */
    int64_t search_rests_until_ms;

    size_t open_calls;
    int64_t reserved_bytes; /* of memory, by all open calls */
    int64_t quiet_until_ms; /* about outages, in the log */
    bool is_stopping;
};
