/* Why a job failed. */
#pragma once

#include "schemas/field.h"

/* Stored by name, so the order is free. */
enum reason {
    REASON_NONE = FIELD_NONE,
    REASON_EXIT,
    REASON_SIGNAL,
    REASON_TIMEOUT,
    REASON_OUT_OF_MEMORY,
    REASON_DISK_FULL,
    REASON_TOO_MANY_PROCESSES,
    REASON_START_FAILED,
    REASON_INPUT_FAILED,
    REASON_OUTPUT_FAILED,
    /* From here on, no attempt of the job is at fault. */
    REASON_EXPIRED,
    REASON_DEPENDENCY_FAILED,
    REASON_WORKER_LOST,
    REASON_INVALID,
};

/* Ends with NULL. */
extern const char *const reason_names[];
