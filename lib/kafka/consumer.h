/*
 * A member of a Kafka consumer group, on an event loop. It commits no offsets: the caller keeps
 * them. Each partition is read on its own, and one that is not read stops fetching.
 */
#pragma once

#include <event2/event.h>
#include <stdint.h>

#include "config/settings.h"

struct kafka_consumer;
struct kafka_partition;

struct kafka_consumer_options {
    const struct kafka_settings *settings; /* borrowed */
    const char *group;
    const char *pattern; /* a regular expression for topics, starting with ^ */
    /* Returns what is passed to the next two for this partition. */
    void *(*assigned)(void *context, struct kafka_partition *partition, const char *topic,
                      int32_t number);
    void (*readable)(void *owner); /* there may be new records */
    void (*revoked)(void *owner);  /* the partition is gone once this returns */
    void *context;
};

/* Starts threads. */
struct kafka_consumer *kafka_consumer_new(struct event_base *base,
                                          const struct kafka_consumer_options *options,
                                          struct error *err);

/* Revokes every partition and leaves the group, blocking for a few seconds at most. Call it last.
 */
void kafka_consumer_free(struct kafka_consumer *consumer);

/* Looks for new topics now, and not at the next round. */
void kafka_consumer_refresh(struct kafka_consumer *consumer);

/* Valid until the next call on its partition. */
struct kafka_record {
    int64_t offset;
    int64_t timestamp_ms;
    const void *value;
    size_t size;
};

/*
 * Reads on from `offset`, or from the oldest record if the partition does not have that offset.
 * Cheap if that is where it stands.
 */
void kafka_partition_seek(struct kafka_partition *partition, int64_t offset);

/* False if no record is at hand. Does not block. */
bool kafka_partition_read(struct kafka_partition *partition, struct kafka_record *record);

/* A header of the record last read, valid as long as that is; or NULL. */
const char *kafka_partition_header(struct kafka_partition *partition, const char *name);
