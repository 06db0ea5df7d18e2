/* What a project's events topic carries. */
#pragma once

#include "schemas/result.h"

/* Past this, an event leaves out the list of outputs, so that any broker takes it. */
#define EVENT_MAX_BYTES (512 * KIB)

/* Where a message stands in Kafka. */
struct origin {
    const char *topic;
    int64_t partition, offset;
};

/* A Kafka message that did not become a job. */
struct rejection {
    const char *id; /* the one that it named, or NULL */
    const char *message;
    struct origin origin;
};

/* Each returns the event as JSON text. */
GString *event_format_finished(const struct result *result);
GString *event_format_rejected(const struct rejection *rejection);

json_t *event_describe(void);
