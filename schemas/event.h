/* What a project's events topic carries, and what its listeners and webhooks are told. */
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
    const char *traceparent, *tracestate; /* may be NULL */
};

/* Each returns the event as JSON text. */
GString *event_format_finished(const struct result *result);
GString *event_format_pipeline(json_t *pipeline); /* which it consumes */
GString *event_format_rejected(const struct rejection *rejection);

json_t *event_describe(void);

/* A result as JSON text, without its list of outputs if it would be past EVENT_MAX_BYTES. */
GString *event_format_result(const struct result *result, const json_t *first);

/* What a listener or a webhook gets: one line of JSON. `data` is JSON text. */
GString *event_format_envelope(const char *project, const char *type, int64_t at_ms,
                               const char *data);
