/* What a job may use. */
#pragma once

#include "lib/base/units.h"
#include "schemas/field.h"

struct limits {
    int64_t cpu_millis;
    int64_t memory_bytes;
    int64_t disk_bytes;
    int64_t processes;
    int64_t timeout_ms;
    int64_t log_bytes;
};

extern const struct table limit_table;

/* For a struct limits in which those that are left out are 0, and are not written. */
extern const struct field_type field_some_limits;

/* Those of a job that names none, in a project that sets none. */
struct limits limits_usual(void);

/* Gives each limit that the mapping `given` lacks its default, if set, cut to its most, if set. */
void limits_fill(struct limits *limits, const json_t *given, const struct limits *defaults,
                 const struct limits *most);

/* ERROR_FORBIDDEN, with the field, if one is past its most. A most of 0 is no bound. */
bool limits_check_within(const struct limits *limits, const struct limits *most, struct error *err);
