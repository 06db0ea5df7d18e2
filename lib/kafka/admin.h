/*
 * Looking into topics and trimming them. It joins no group. Every call blocks, and a failure is an
 * ERROR_UNAVAILABLE unless a callback chose another kind.
 */
#pragma once

#include <glib.h>
#include <stdatomic.h>

#include "config/settings.h"

struct kafka_admin;

/* Starts threads. Borrows both. Once *is_stopping is set, calls fail within about two seconds. */
struct kafka_admin *kafka_admin_new(const struct kafka_settings *settings,
                                    const atomic_bool *is_stopping, struct error *err);

/* For CLEANUP(): frees *admin, which may be NULL. */
void kafka_admin_drop(struct kafka_admin **admin);

typedef void kafka_broker_visit(void *context, const char *host, int port);

/*
 * Visits each broker that is up, by the address that it advertises. Waits two seconds at most.
 * `topic` need not exist: asked about none, the library has the brokers describe every topic.
 */
bool kafka_admin_brokers(struct kafka_admin *admin, const char *topic, kafka_broker_visit *visit,
                         void *context, struct error *err);

/* The offsets of a partition from `start` up to, and without, `end`. */
struct kafka_span {
    char *topic;
    int32_t partition;
    int64_t start, end;
};

/* An array of spans: all that each partition holds, of the topics whose names start so. */
GArray *kafka_admin_list(struct kafka_admin *admin, const char *prefix, struct error *err);

/* The first offset whose message is stamped `time_ms` or later; at most the span's end. */
bool kafka_admin_offset_at(struct kafka_admin *admin, const struct kafka_span *span,
                           int64_t time_ms, int64_t *offset, struct error *err);

/* The stamp of the span's first message: -1 if it has none, and INT64_MAX if there is no message.
 */
bool kafka_admin_first_time(struct kafka_admin *admin, const struct kafka_span *span,
                            int64_t *time_ms, struct error *err);

/* `value` is NULL for a message without the header. A failure ends the reading. */
typedef bool kafka_header_visit(void *context, const char *value, struct error *err);

/* Visits one header of each message that is left of the span, in order. */
bool kafka_admin_read(struct kafka_admin *admin, const struct kafka_span *span, const char *header,
                      kafka_header_visit *visit, void *context, struct error *err);

/* Deletes the partition's messages before `offset`, and moves the span's start there. */
bool kafka_admin_trim(struct kafka_admin *admin, struct kafka_span *span, int64_t offset,
                      struct error *err);
