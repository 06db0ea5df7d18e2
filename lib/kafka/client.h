/* What the producer and the consumer share. Private to this folder. */
#pragma once

#include <event2/event.h>
#include <librdkafka/rdkafka.h>

#include "config/settings.h"

struct kafka_property {
    const char *name, *value;
};

/* `properties` ends with {0}. Those with no value are left as they are. */
bool kafka_apply(rd_kafka_conf_t *conf, const struct kafka_property *properties, struct error *err);

/* Consumes `conf`. `properties` ends with {0}. Starts threads. */
rd_kafka_t *kafka_client_new(rd_kafka_type_t type, rd_kafka_conf_t *conf,
                             const struct kafka_settings *settings,
                             const struct kafka_property *properties, struct error *err);

/* Calls a function on the loop when one of the library's queues stops being empty. */
struct kafka_bell;

struct kafka_bell *kafka_bell_new(struct event_base *base, void (*rung)(void *context),
                                  void *context, struct error *err);
void kafka_bell_attach(struct kafka_bell *bell, rd_kafka_queue_t *queue);

/*
 * Frees both, either of which may be NULL. The library can hang here, so after a few seconds it is
 * left to itself.
 */
void kafka_client_free(rd_kafka_t *client, struct kafka_bell *bell);
