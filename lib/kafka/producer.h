/* An idempotent Kafka producer on an event loop. It makes the topics that it needs. */
#pragma once

#include <event2/event.h>
#include <glib.h>

#include "config/settings.h"

/* How long a message is tried. Making its topic may take half as long again. */
#define KAFKA_SEND_MS 10000

struct kafka_header {
    const char *name;
    const char *value; /* NULL: the header is left out */
};

struct kafka_message {
    const char *topic;
    bool keep_forever; /* if the topic has to be made; or else for the brokers' retention time */
    const char *key;   /* may be NULL */
    GBytes *value;     /* NULL sends nothing, and only makes the topic */
    struct kafka_header headers[5];
    const char *trace;    /* may be NULL; becomes the headers of trace.h */
    int64_t timestamp_ms; /* 0 for now */
};

struct kafka_producer;

/* `err` is NULL if every in-sync replica has every message. If not, some may still have arrived. */
typedef void kafka_sent(void *context, const struct error *err);

/* Starts threads. Borrows the settings. */
struct kafka_producer *kafka_producer_new(struct event_base *base,
                                          const struct kafka_settings *options, struct error *err);

/* Fails the sends that are under way, and those that their callbacks start. */
void kafka_producer_free(struct kafka_producer *producer);

/* Borrows the messages until `done`. */
void kafka_send(struct kafka_producer *producer, const struct kafka_message *messages, size_t count,
                kafka_sent *done, void *context);

/* Whether no send is under way, and the last to this topic has worked. */
bool kafka_is_clear(const struct kafka_producer *producer, const char *topic);
