#include "dispatcher/api/document.h"
#include "dispatcher/resources/resources.h"
#include "schemas/lane.h"
#include "schemas/result.h"

static const struct field parameters[] = {
    {PARAMETER("id", text), .rule = &job_ref_rule, .help = "The job's id."},
    {PARAMETER("queue", text), .help = "Only the jobs of this queue."},
    {PARAMETER("batch", text), .help = "Only the jobs of this batch."},
    {PARAMETER("stream", choice), .choices = log_stream_names, .help = "Which of the two."},
    {PARAMETER("lane", text), .rule = &lane_name_rule, .help = "That lane's, not the job's own."},
    {PARAMETER("follow", flag), .help = "Keep sending as the job writes, until its attempt ends."},
    {PARAMETER("offset", count), .max = TIB, .help = "The first byte to send."},
    {PARAMETER("tail", count), .min = 1, .max = TIB,
     .help =
         "Start at most this many bytes before the end. The header Mayfly-Log-Offset says where."},
    {PARAMETER("length", count), .min = 1, .max = TIB, .help = "The most bytes to send."},
    {PARAMETER("attempt", count), .min = 1, .max = INT32_MAX, .help = "By default, the latest."},
    {0},
};

const struct field summary_shape = {WRITTEN("JobSummary", summary_table)};

static const struct field page_fields[] = {
    {ALWAYS("jobs", list), .item = &summary_shape, .help = "Newest first."},
    {NEXT_PAGE},
    {0},
};
static const struct field page = {SHAPE("JobPage", page_fields)};

static const struct field attempts_fields[] = {
    {ALWAYS("attempts", list), .item = &result_shape, .help = "Those that ended, oldest first."},
    {0},
};
static const struct field attempts = {SHAPE("AttemptList", attempts_fields)};

static const struct field bounds_fields[] = {
    {ALWAYS("cpu", real), .help = "Cores."},
    {ALWAYS("memory_bytes", count), .help = "Memory."},
    {ALWAYS("timeout_ms", count), .help = "Time."},
    {0},
};
static const struct field bounds = {SHAPE("JobBounds", bounds_fields)};

static const struct field document_fields[] = {
    {NULLABLE("command", text), .help = "Its first 200 bytes, as a shell would take it."},
    {NULLABLE("template", text), .help = "As the job names it."},
    {NULLABLE("limits", shape), .item = &bounds, .help = "Null until a worker has read the job."},
    {ALWAYS("lanes", list), .item = &any_text, .help = "Their names."},
    {ALWAYS("batches", list), .item = &any_text, .help = "Those that it is in."},
    {NULLABLE("document", shape), .item = &job_shape,
     .help = "With its defaults. Null once the job has succeeded, and for the scope read."},
    {0},
};
static const struct field document = {SHAPE("JobDocument", document_fields)};

static const struct field tally_fields[] = {
    {ALWAYS("count", count), .help = "How many jobs this request changed."},
    {NEXT_PAGE},
    {0},
};
static const struct field tally = {SHAPE("ChangedJobs", tally_fields)};

static const struct route routes[] = {
    {"POST", "/v1/jobs", SCOPE_SUBMIT, jobs_submit, "submitJob", "Submit a job",
     .parameters = {"wait"}, TRACED, .takes = &job_shape, .gives = &result_shape,
     .statuses = {201, 200, 409, 429}},
    {"GET", "/v1/jobs", SCOPE_READ, jobs_list, "listJobs", "List jobs",
     .parameters = {"state", "queue", "batch", "label", "limit", "cursor"}, .gives = &page},
    {"GET", "/v1/jobs/{id}", SCOPE_READ, jobs_show, "getJob", "Show a job's result so far",
     .parameters = {"wait"}, .gives = &result_shape},
    {"GET", "/v1/jobs/{id}/attempts", SCOPE_READ, jobs_attempts, "listAttempts",
     "List a job's attempts", .gives = &attempts},
    {"GET", "/v1/jobs/{id}/document", SCOPE_READ, jobs_document, "getJobDocument",
     "Show what a job was asked to do", .gives = &document},
    {"GET", "/v1/jobs/{id}/logs", SCOPE_READ, logs_send, "getLog", "Read a log's exact bytes",
     .parameters = {"stream", "lane", "follow", "offset", "tail", "length", "attempt"},
     .gives = &any_bytes},
    {"POST", "/v1/jobs/{id}/cancel", SCOPE_SUBMIT, jobs_cancel, "cancelJob", "Cancel a job",
     .parameters = {"wait"}, .gives = &result_shape, .statuses = {409}},
    {"POST", "/v1/jobs/{id}/retry", SCOPE_SUBMIT, jobs_retry, "retryJob",
     "Run a failed or cancelled job again", .parameters = {"wait", "finished_by"},
     .gives = &result_shape, .statuses = {409, 429}},
    {"POST", "/v1/jobs/cancel", SCOPE_SUBMIT, jobs_cancel, "cancelJobs",
     "Cancel the jobs that at least one filter finds",
     .parameters = {"state", "queue", "batch", "label", "cursor"}, .gives = &tally},
    {"POST", "/v1/jobs/retry", SCOPE_SUBMIT, jobs_retry, "retryJobs",
     "Retry the jobs that at least one filter finds",
     .parameters = {"state", "queue", "batch", "label", "cursor", "finished_by"}, .gives = &tally,
     .statuses = {409, 429}},
    {0},
};

const struct resource job_resource = {"jobs", "Commands that each run in a fresh sandbox.", routes,
                                      parameters};
