/* A job, as users write it. */
#pragma once

#include "lib/base/units.h"
#include "schemas/policy.h"

#define JOB_MAX_BYTES (1 * MIB)
#define BATCH_MAX_BYTES (16 * MIB)
#define BATCH_MAX_JOBS 10000

struct limits {
    int64_t cpu_millis;
    int64_t memory_bytes;
    int64_t disk_bytes;
    int64_t processes;
    int64_t timeout_ms;
    int64_t log_bytes;
};

/* Where an input, or stdin, comes from. At most one of `text`, `blob` and `job` is set. */
struct source {
    json_t *text;
    const char *blob;
    const char *job;
    const char *path; /* among that job's outputs; NULL for all of them, as a folder */
    bool unpack;      /* the bytes are a tar archive, and the input is its contents */
    bool executable;
};

enum priority {
    PRIORITY_NORMAL,
    PRIORITY_HIGH,
    PRIORITY_LOW,
};

extern const char *const priority_names[]; /* ends with NULL */

enum network {
    NETWORK_NONE
};
enum runtime {
    RUNTIME_NAMESPACE
};

struct job {
    json_t *document; /* owned; the other members borrow from it */
    const char *id;   /* NULL if the job names none */
    json_t *command;  /* a string, or an array of strings */
    const char *template;
    json_t *env; /* NULL, or an object of strings */
    struct source standard_input;
    json_t *inputs; /* NULL, or an object whose values job_source() reads */
    struct limits limits;
    enum network network;
    enum runtime runtime;
    const char *queue;
    enum priority priority;
    int64_t delay_ms, run_at_ms, expires_ms; /* 0 if not given */
    struct retry retry;
    bool at_most_once;
    struct concurrency concurrency;
    json_t *labels; /* NULL, or an object of strings */
};

extern const struct table job_table;
extern const struct text_rule job_id_rule; /* also for batches */
extern const struct text_rule queue_name_rule;
extern const struct text_rule path_rule; /* for inputs and outputs */

/*
 * Checks `document` and keeps a reference to it. On failure err->field is the path at fault, which
 * the message does not repeat: see document_find_line() and document_name_field().
 */
struct job *job_read(json_t *document, enum typing typing, struct error *err);

/* Reads msgpack, or JSON if that is what the bytes start as. */
struct job *job_unpack(const void *data, size_t size, struct error *err);

void job_free(struct job *job);

/* For CLEANUP(): frees *job. */
void job_drop(struct job **job);

/*
 * The canonical document, with every default spelled out: a new reference, strictly typed. Its
 * digest tells a repeat from a conflict, so a field that is added must be left out at its default.
 */
json_t *job_write(const struct job *job);

/* The canonical document as msgpack. Fails past JOB_MAX_BYTES. */
GBytes *job_pack(const struct job *job, struct error *err);

/* One value of job->inputs. */
struct source job_source(json_t *value);
