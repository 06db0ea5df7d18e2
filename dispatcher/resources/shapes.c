/* The shapes that are no one resource's. */
#include "dispatcher/resources/resources.h"

static const char *const codes[] = {
    "invalid",     "unauthorized", "forbidden", "not_found",  "method_not_allowed",
    "conflict",    "too_large",    "bad_range", "over_quota", "internal",
    "unavailable", "disk_full",    NULL};

static const struct field fault_fields[] = {
    {ALWAYS("code", choice), .choices = codes, .help = "Its kind, which the status also tells."},
    {ALWAYS("message", text), .help = "The cause, in words."},
    {0},
};
const struct field fault_shape = {SHAPE("Fault", fault_fields)};

static const struct field blame_fields[] = {
    {NULLABLE("field", text), .help = "The one at fault, such as `limits.memory`."},
    {0},
};

static const struct field error_fields[] = {
    {ALWAYS("error", members), .table = TABLE_OF(blame_fields), .item = &fault_shape},
    {0},
};
const struct field error_shape = {SHAPE("Error", error_fields)};

static const struct field deletion_fields[] = {
    {ALWAYS("name", text), .help = "What was deleted."},
    {ALWAYS("deleted", flag), .help = "Always true."},
    {0},
};
const struct field deletion_shape = {SHAPE("Deletion", deletion_fields)};

const struct field named_by_path[] = {
    {SOMETIMES("name", text), .help = "If it is given, the same as in the path."},
    {0},
};
