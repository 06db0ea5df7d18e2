/* The native API: a table of routes for each resource, with their parameters and shapes. */
#pragma once

#include "dispatcher/api/routes.h"
#include "schemas/shape.h"

extern const struct resource *const native_resources[]; /* ends with NULL */

extern const struct resource job_resource;
extern const struct resource batch_resource;
extern const struct resource file_resource;
extern const struct resource pipeline_resource;
extern const struct resource schedule_resource;
extern const struct resource event_resource;
extern const struct resource sandbox_resource;
extern const struct resource sandbox_command_resource;
extern const struct resource sandbox_file_resource;
extern const struct resource template_resource;
extern const struct resource project_resource;
extern const struct resource key_resource;
extern const struct resource secret_resource;
extern const struct resource queue_resource;
extern const struct resource caller_resource;
extern const struct resource openapi_resource;
extern const struct resource service_resource;
extern const struct resource console_resource;

/* What several of them share. */
extern const struct field error_shape, fault_shape, deletion_shape;
extern const struct field summary_shape, counts_shape, tick_shape, template_summary_shape;
extern const struct field pipeline_summary_shape, pipeline_result_shape;
extern const struct field named_by_path[]; /* over a document that a PUT takes */

#define TRACED .headers = {"traceparent", "tracestate"}
#define NEXT_PAGE NULLABLE("cursor", text), .help = "Ask again with it, until it is null."
#define SANDBOX_ID PARAMETER("id", text), .rule = &live_id_rule, .help = "The sandbox's id."
