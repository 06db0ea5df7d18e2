/* What the producer and the consumer share. Private to this folder. */
#pragma once

#include <event2/event.h>
#include <librdkafka/rdkafka.h>

#include "lib/base/error.h"

struct kafka_property {
    const char *name, *value;
};

/* Consumes `conf`. `properties` ends with {0}. Starts threads. */
rd_kafka_t *kafka_client_new(rd_kafka_type_t type, rd_kafka_conf_t *conf, const char *brokers,
                             const struct kafka_property *properties, struct error *err);

/* The library can hang here. False if it did: its threads then live on, and so must their bell. */
bool kafka_client_destroy(rd_kafka_t *client);

/* Calls a function on the loop when one of the library's queues stops being empty. */
struct kafka_bell;

struct kafka_bell *kafka_bell_new(struct event_base *base, void (*rung)(void *context),
                                  void *context, struct error *err);
void kafka_bell_attach(struct kafka_bell *bell, rd_kafka_queue_t *queue);

/* Only after the client is destroyed, since its threads ring the bell. */
void kafka_bell_free(struct kafka_bell *bell);
