/* The daemons' log: one line for each call, on standard error. Safe on any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/base/error.h"

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR,
};

enum log_format {
    LOG_FORMAT_TEXT, /* key=value */
    LOG_FORMAT_JSON,
};

/* Each ends with NULL. */
extern const char *const log_level_names[];
extern const char *const log_format_names[];

struct log_options {
    enum log_level level; /* lines below it are dropped */
    enum log_format format;
    const char *role; /* borrowed for good; may be NULL */
};

/* Call it before any thread starts. The default is text, from info up. */
void log_configure(struct log_options given);

/* What a line is about. A member that is NULL, "" or 0 is left out. */
struct log_fields {
    const char *project, *job, *pipeline, *schedule, *sandbox, *webhook;
    int64_t attempt;
    const char *trace_id;
    const char *outcome, *reason;
    int64_t exit_code, waited_ms, took_ms;
};

/* Every value is escaped, so users' text cannot forge a line or a field. `fields` may be NULL. */
PRINTF_LIKE(3)
void log_about(enum log_level level, const struct log_fields *fields, const char *format, ...);

#define LOG_FIELDS(...) (&(struct log_fields){__VA_ARGS__})

#define log_write(level, ...) log_about(level, NULL, __VA_ARGS__)
#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
