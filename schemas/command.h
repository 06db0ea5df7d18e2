/* A command in a live sandbox, as users order and steer it. */
#pragma once

#include "lib/base/units.h"
#include "schemas/field.h"

#define COMMAND_ORDER_MAX_BYTES (1 * MIB)

/* Each run of a sandbox numbers its commands from the next multiple of this, so none repeats. */
#define COMMAND_IDS_PER_RUN INT64_C(1000000000)

struct terminal {
    bool is_given;
    int64_t cols, rows;
};

extern const struct table terminal_table;

/* Borrows from its document. */
struct command_order {
    json_t *command;            /* a string, or an array of strings */
    json_t *env;                /* NULL, or an object of strings */
    const char *workdir, *user; /* or NULL */
    const char *tag;            /* or NULL */
    int64_t timeout_ms;         /* 0 for none */
    json_t *input;              /* NULL, a string, or true to keep it open */
    struct terminal terminal;
};

extern const struct table command_order_table;

struct signal_order {
    int signal;
};

extern const struct table signal_order_table;
