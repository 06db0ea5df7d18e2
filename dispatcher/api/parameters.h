/* A route's parameters. Their fields are in its resource's table, or else in the common one. */
#pragma once

#include "dispatcher/api/call.h"

/* NULL if neither table has it. */
const struct field *parameter_find(const struct resource *resource, const char *name);

/* Checks the query against the route and the tables. The router does so. */
bool parameters_check(const struct call *call, struct error *err);

/* A number, a choice's index or a flag, which has been checked; or else its field's fallback. */
int64_t parameter_value(const struct call *call, const char *name);
