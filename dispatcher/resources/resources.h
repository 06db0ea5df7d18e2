/* The native API: a table of routes for each resource, with their parameters and shapes. */
#pragma once

#include "dispatcher/api/routes.h"
#include "schemas/shape.h"

extern const struct resource *const native_resources[]; /* ends with NULL */

extern const struct resource job_resource;
extern const struct resource queue_resource;
extern const struct resource caller_resource;
extern const struct resource service_resource;
extern const struct resource console_resource;
