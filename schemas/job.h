/* A job, as users write it. */
#pragma once

#include "lib/base/runtime.h"
#include "schemas/limits.h"
#include "schemas/names.h"
#include "schemas/network.h"
#include "schemas/policy.h"
#include "schemas/source.h"

#define JOB_MAX_BYTES (1 * MIB)
#define JOB_MAX_MOUNTS 16
#define BATCH_MAX_BYTES (16 * MIB)
#define BATCH_MAX_JOBS 10000

enum priority {
    PRIORITY_NORMAL,
    PRIORITY_HIGH,
    PRIORITY_LOW,
};

extern const char *const priority_names[]; /* ends with NULL */

extern const char *const runtime_names[]; /* ends with NULL */

struct job {
    json_t *document; /* owned; the other members borrow from it */
    const char *id;   /* NULL if the job names none */
    json_t *command;  /* a string, or an array of strings; NULL with lanes */
    json_t *lanes;    /* NULL, or an object whose values job_lane() reads */
    const char *template;
    const char *user;    /* NULL for the template's */
    const char *workdir; /* NULL for /job */
    bool save_layer;
    json_t *env;     /* NULL, or an object of strings */
    json_t *secrets; /* NULL, or a list of names */
    struct source standard_input;
    json_t *inputs; /* NULL, or an object whose values job_source() reads */
    const char *deliver_to;
    struct limits limits;
    struct network network;
    enum runtime runtime;
    const char *queue;
    enum priority priority;
    int64_t delay_ms, run_at_ms, expires_ms; /* 0 if not given */
    struct retry retry;
    bool at_most_once;
    struct concurrency concurrency;
    json_t *labels; /* NULL, or an object of strings */
    const char *webhook;
};

extern const struct table job_table;

/* The table, with the rule that a job has `command` or `lanes`. */
extern const struct field job_shape;

extern const struct text_rule job_user_rule;

/* A variable's name; and its value, or a command's argument. */
extern const struct text_rule variable_rule;
extern const struct field argument_field;
extern const struct field_type field_command;

/* Fails if one of these secrets' names is also a key of `env`. */
bool secrets_check_apart(const json_t *secrets, const json_t *env, struct error *err);

/* A label's name, and its value. */
extern const struct text_rule label_key_rule;
extern const struct field label_field;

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

/* The same, without the limits and the runtime that it leaves to its project. */
json_t *job_write_given(const struct job *job);
bool job_names_runtime(const struct job *job);

/* Whether its document and the contents of its inputs say all that it takes in and gives out. */
bool job_is_repeatable(const struct job *job);

/* The canonical document as msgpack. Fails past JOB_MAX_BYTES. */
GBytes *job_pack(const struct job *job, struct error *err);
/*
 * What the job needs, as the keys of a new object: the ids of the jobs whose outputs it takes, and
 * the names of the secrets that it is given.
 */
json_t *job_sources(const struct job *job);
json_t *job_secrets(const struct job *job);

/* Those of them that its command, or a lane's, gets as variables. */
json_t *job_secret_variables(const struct job *job);
