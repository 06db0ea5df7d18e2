/* A live sandbox, as users order it. */
#pragma once

#include "schemas/project.h"

#define LIVE_ORDER_MAX_BYTES (256 * KIB)
#define LIVE_LONGEST_MS DAY_MS

enum live_state {
    LIVE_STARTING,
    LIVE_RUNNING,
    LIVE_PAUSING,
    LIVE_PAUSED,
    LIVE_LOST,
    LIVE_ENDED,
};

extern const char *const live_state_names[]; /* ends with NULL */

/* Lower-case letters and digits, so that it can stand in a host name. */
extern const struct text_rule live_id_rule;

enum expiry {
    EXPIRY_KILL,
    EXPIRY_PAUSE,
};

struct repository {
    bool is_given;
    const char *url;
    const char *ref, *path; /* or NULL */
    const char *token;      /* the name of a secret, or NULL */
    int64_t depth;          /* 0 for the whole history */
};

struct live_order {
    /*
     * What it shares with a job: document, template, user, workdir, env, secrets, limits, network,
     * runtime and labels. Its limits.timeout is the longest that it may run at a stretch.
     */
    struct job job;
    int64_t lifetime_ms;
    enum expiry on_expiry;
    bool wakes;       /* while it is paused, any use resumes it */
    bool is_public;   /* its previews need no signed link */
    json_t *metadata; /* NULL, or an object of strings */
    struct repository git;
};

extern const struct table live_order_table;

/* As job_read(). With a project, also gives it the project's defaults and holds it to its rules. */
struct live_order *live_order_read(json_t *document, enum typing typing,
                                   const struct project *project, struct error *err);

/* The JSON that a record holds, to be freed; and back. */
char *live_order_format(const struct live_order *order);
struct live_order *live_order_parse(const char *text, struct error *err);

/* Fails, with the field, if it cannot be given so long a lifetime. */
bool live_check_lifetime(const struct live_order *order, int64_t lifetime_ms, struct error *err);

/* For CLEANUP(): frees *order, which may be NULL. */
void live_order_drop(struct live_order **order);

/* The canonical document, with every default spelled out, as a new reference. */
json_t *live_order_write(const struct live_order *order);

/* The names of all the secrets that it takes, as the keys of a new object. */
json_t *live_order_secrets(const struct live_order *order);
