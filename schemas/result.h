/* What became of a job. */
#pragma once

#include "schemas/lane.h"

#define RESULT_MAX_BYTES (64 * KIB) /* of result.json */
#define RESULT_TAIL_BYTES (4 * KIB)
#define OUTPUTS_MAX_FILES 10000

/* Stored by name, so the order is free. */
enum job_state {
    JOB_QUEUED,
    JOB_RUNNING,
    JOB_SUCCEEDED,
    JOB_FAILED,
    JOB_CANCELLED,
};

enum log_stream {
    LOG_STDOUT,
    LOG_STDERR,
    LOG_STREAMS,
};

/* Each ends with NULL. */
extern const char *const job_state_names[];
extern const char *const log_stream_names[];

/* For a field that is a choice. */
#define JOB_STATE .choices = job_state_names, .title = "JobState"
#define FAILURE_REASON .choices = reason_names, .title = "FailureReason"

/* Enough of a job to list it. */
struct summary {
    const char *id;
    enum job_state state;
    enum reason reason;
    int64_t exit_code; /* or FIELD_NONE */
    int64_t attempt;
    const char *queue;
    json_t *labels, *progress; /* may be NULL */
    int64_t created_ms, started_ms, finished_ms, due_ms;
    const char *traceparent, *tracestate; /* may be NULL */
};

struct log_extent {
    int64_t size;
    bool cut;
};

struct logs {
    struct log_extent streams[LOG_STREAMS];
};

struct usage {
    int64_t wall_ms, cpu_ms, peak_memory_bytes;
};

struct output {
    const char *path;
    int64_t size;
    const char *sha256;
    bool executable;
};

/* How one of its lanes ended. */
struct lane_result {
    enum job_state state;
    enum reason reason;
    int64_t exit_code, signal; /* or FIELD_NONE */
    const char *message;       /* may be NULL */
    int64_t wall_ms;
    struct logs logs;
    const char *tails[LOG_STREAMS]; /* as stored: in base64, since they hold any bytes */
};

/* What the worker saw of an attempt. */
struct outcome {
    const char *message; /* may be NULL */
    int64_t signal;      /* or FIELD_NONE */
    struct logs logs;
    json_t *outputs; /* NULL, or a list of output_table, sorted by the bytes of their paths */
    struct usage usage;
    const char *value;   /* the text of result.json, or NULL */
    json_t *offsets;     /* where each output's bytes start in the attempt's archive */
    const char *layer;   /* the blob that `save_layer` made, or NULL */
    const char *outline; /* what outline_pack() made of a job that succeeded, or NULL */
    json_t *lanes;       /* NULL, or an object of what lane_result_write() makes */
};

/* A job as it stands. Members borrow from whatever it was read from. */
struct result {
    struct summary summary;
    const char *token; /* of the latest attempt */
    struct outcome outcome;
    struct tail {
        const char *data;
        size_t size;
    } tails[LOG_STREAMS]; /* the logs' last RESULT_TAIL_BYTES */
};

extern const struct table summary_table;
extern const struct table output_table;

bool job_state_is_final(enum job_state state);

/* Tells a log from an attempt's others: "stdout", or for a lane "stdout.LANE". */
struct log_name {
    char text[sizeof "stdout." + LANE_NAME_MAX];
};

/* `lane` is NULL for the job's own. */
struct log_name log_name(const char *lane, enum log_stream stream);

/* Takes the tails, each of which may be NULL. Returns a new reference. */
json_t *lane_result_write(struct lane_result lane, GBytes *tails[LOG_STREAMS]);

/* The size of a log, a lane's or with NULL the job's own, and a new reference to its tail. */
GBytes *result_log(const struct result *result, const char *lane, enum log_stream stream,
                   int64_t *size);

GBytes *outcome_pack(const struct outcome *outcome);

/* Returns the document that `outcome` borrows from. No bytes make an empty outcome. */
json_t *outcome_unpack(const void *data, size_t size, struct outcome *outcome, struct error *err);

/* Finds an output, and where its bytes start in the attempt's archive. */
bool outcome_find_output(const struct outcome *outcome, const char *path, struct output *output,
                         int64_t *offset);

/*
 * Checks the contents of result.json, and returns them on one line, to be freed. The value stays
 * text all the way to the client, so that no number is rounded.
 */
char *result_check_value(const char *text, size_t size, struct error *err);

/* The result as JSON text. `first` holds fields to go in front, or is NULL; it is consumed. */
GString *result_format(const struct result *result, json_t *first);

/* What result_format() writes. */
extern const struct field result_shape;
