/*
 * A submitter's W3C Trace Context. mayfly makes no spans, and passes it on as it came. A trace is
 * one text: its traceparent and, after a space, its tracestate if it has one.
 */
#pragma once

#define TRACEPARENT "traceparent"
#define TRACESTATE "tracestate"
#define TRACEPARENT_LENGTH 55
#define TRACE_ID_LENGTH 32
#define TRACESTATE_MAX_LENGTH 512

/*
 * The trace of two headers, either of which may be NULL, to be freed. NULL if the traceparent is
 * malformed. A tracestate that is malformed is left out, and a long one loses entries.
 */
char *trace_read(const char *traceparent, const char *tracestate);

/* Each is "" where there is none. */
struct trace_parts {
    char parent[TRACEPARENT_LENGTH + 1];
    char id[TRACE_ID_LENGTH + 1];
    const char *state; /* borrowed from the trace */
};

/* `trace` is from trace_read(), or is NULL or "". */
struct trace_parts trace_split(const char *trace);

/* Points each at its part, or at NULL where there is none. */
void trace_point(const struct trace_parts *parts, const char **parent, const char **state);

/* A trace as HTTP headers, each "name: value": a list for g_strfreev(), perhaps empty. */
char **trace_headers(const char *trace);
