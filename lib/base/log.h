/* The daemons' log: one line for each call, on standard error. Safe on any thread. */
#pragma once

#include "lib/base/error.h"

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR,
};

/* Drops lines below `level`. Call it before any thread starts. The default is info. */
void log_set_level(enum log_level level);

/* Control characters are replaced, so users' text cannot forge a line. */
PRINTF_LIKE(2) void log_write(enum log_level level, const char *format, ...);

#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
