#include "dispatcher/resources/resources.h"
#include "schemas/batch.h"
#include "schemas/result.h"

static const struct field parameters[] = {
    {PARAMETER("id", text), .rule = &job_ref_rule, .help = "The batch's id."},
    {PARAMETER("source", text), .help = "The source whose bookmarks to find."},
    {0},
};

static const struct field order = {SHAPE_OF("BatchOrder", batch_request_table)};
static const struct field change = {SHAPE_OF("BatchChange", batch_change_table)};

static const struct field accepted_fields[] = {
    {ALWAYS("id", text), .help = "The job's id."},
    {0},
};
static const struct field accepted = {SHAPE(NULL, accepted_fields)};

static const struct field receipt_fields[] = {
    {ALWAYS("id", text), .help = "The batch's id."},
    {ALWAYS("jobs", list), .item = &accepted, .help = "In the order in which they were sent."},
    {0},
};
static const struct field receipt = {SHAPE("BatchReceipt", receipt_fields)};

static const struct field counts_fields[] = {
    {ALWAYS("queued", count)}, {ALWAYS("running", count)},   {ALWAYS("succeeded", count)},
    {ALWAYS("failed", count)}, {ALWAYS("cancelled", count)}, {0},
};
const struct field counts_shape = {SHAPE("Counts", counts_fields)};

static const struct field batch_fields[] = {
    {ALWAYS("id", text), .help = "Its id."},
    {ALWAYS("state", choice), JOB_STATE, .help = "Final once all its jobs are, unless it is open."},
    {ALWAYS("intake", choice), .choices = intake_names, .help = "Whether more jobs will come."},
    {ALWAYS("total", count), .help = "How many jobs it has."},
    {ALWAYS("counts", shape), .item = &counts_shape, .help = "Its jobs, by state."},
    {0},
};
static const struct field batch = {SHAPE("Batch", batch_fields)};

static const struct field bookmark_fields[] = {
    {ALWAYS("id", text), .help = "The batch's id."},
    {ALWAYS("sample", text), .help = "As it was set."},
    {0},
};
static const struct field bookmark = {SHAPE("Bookmark", bookmark_fields)};

static const struct field bookmarks_fields[] = {
    {ALWAYS("batches", list), .item = &bookmark, .help = "Newest first."},
    {0},
};
static const struct field bookmarks = {SHAPE("BookmarkList", bookmarks_fields)};

static const struct route routes[] = {
    {"POST", "/v1/jobs/batch", SCOPE_SUBMIT, batches_submit, "submitBatch",
     "Submit many jobs: all of them, or none", TRACED, .takes = &order, .gives = &receipt,
     .statuses = {201, 409, 429}},
    {"GET", "/v1/batches/{id}", SCOPE_READ, batches_show, "getBatch", "Show a batch",
     .parameters = {"wait"}, .gives = &batch},
    {"PUT", "/v1/batches/{id}", SCOPE_SUBMIT, batches_change, "changeBatch",
     "Set a batch's intake and bookmark", .takes = &change, .gives = &batch},
    {"GET", "/v1/batches", SCOPE_SUBMIT, batches_find, "findBookmarks",
     "Find the bookmarks of a source", .parameters = {"source"}, .gives = &bookmarks},
    {0},
};

const struct resource batch_resource = {"batches", "Jobs that are sent and awaited together.",
                                        routes, parameters};
