#include "dispatcher/resources/resources.h"
#include "schemas/result.h"

static const struct field parameters[] = {
    {PARAMETER("id", text), .rule = &job_ref_rule, .help = "The pipeline's id."},
    {0},
};

static const struct field summary_fields[] = {
    {ALWAYS("id", text), .help = "The pipeline's id."},
    {NULLABLE("started_at", time), .help = "When it started."},
    {NEVER("exit_code")},
    {NEVER("attempt")},
    {NEVER("queue")},
    {NEVER("due_at")},
    {NEVER("progress")},
    {0},
};
const struct field pipeline_summary_shape = {SHAPE("PipelineSummary", summary_fields),
                                             .item = &summary_shape};

static const struct field step_fields[] = {
    {ALWAYS("state", choice), JOB_STATE, .help = "Of all its jobs together."},
    {NULLABLE("reason", choice), FAILURE_REASON, .help = "Why it failed."},
    {ALWAYS("needs", list), .item = &any_text, .help = "The steps that it waits for."},
    {ALWAYS("fan_out", flag), .help = "It has a for_each."},
    {NULLABLE("total", count), .help = "How many jobs it has, once that is known."},
    {ALWAYS("counts", shape), .item = &counts_shape, .help = "Its jobs, by state."},
    {ALWAYS("batch", text), .help = "The batch that holds its jobs."},
    {SOMETIMES("jobs", list), .item = &any_text, .help = "Their ids, up to the last one made."},
    {0},
};
static const struct field step = {SHAPE("StepResult", step_fields)};

static const struct field pipeline_fields[] = {
    {NULLABLE("message", text), .help = "Its first failure, in words."},
    {ALWAYS("steps", map), .item = &step, .help = "By name, in an order in which they can run."},
    {0},
};
const struct field pipeline_result_shape = {SHAPE("PipelineResult", pipeline_fields),
                                            .item = &pipeline_summary_shape};

static const struct field page_fields[] = {
    {ALWAYS("pipelines", list), .item = &pipeline_summary_shape, .help = "Newest first."},
    {NEXT_PAGE},
    {0},
};
static const struct field page = {SHAPE("PipelinePage", page_fields)};

static const struct route routes[] = {
    {"POST", "/v1/pipelines", SCOPE_SUBMIT, pipelines_submit, "submitPipeline", "Submit a pipeline",
     .parameters = {"wait", "jobs"}, TRACED, .takes = &pipeline_shape,
     .gives = &pipeline_result_shape, .statuses = {201, 200, 409, 429}},
    {"GET", "/v1/pipelines", SCOPE_READ, pipelines_list, "listPipelines", "List pipelines",
     .parameters = {"state", "label", "limit", "cursor"}, .gives = &page},
    {"GET", "/v1/pipelines/{id}", SCOPE_READ, pipelines_show, "getPipeline",
     "Show a pipeline with its steps", .parameters = {"wait", "jobs"},
     .gives = &pipeline_result_shape},
    {"POST", "/v1/pipelines/{id}/cancel", SCOPE_SUBMIT, pipelines_cancel, "cancelPipeline",
     "Cancel a pipeline", .parameters = {"wait", "jobs"}, .gives = &pipeline_result_shape,
     .statuses = {409}},
    {"POST", "/v1/pipelines/{id}/retry", SCOPE_SUBMIT, pipelines_retry, "retryPipeline",
     "Resume a failed or cancelled pipeline", .parameters = {"wait", "jobs", "finished_by"},
     .gives = &pipeline_result_shape, .statuses = {409, 429}},
    {0},
};

const struct resource pipeline_resource = {"pipelines", "Jobs that need each other's outputs.",
                                           routes, parameters};
