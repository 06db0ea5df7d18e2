#include "dispatcher/resources/resources.h"

static const struct field parameters[] = {
    {PARAMETER("id", text), .rule = &job_ref_rule, .help = "The job's id."},
    {PARAMETER("path", text), .rule = &path_rule, .help = "Below /job/out. May hold slashes."},
    {PARAMETER("token", text), .help = "The link's, which stands in for a key."},
    {0},
};

static const struct field blob_fields[] = {
    {ALWAYS("blob", text), .rule = &blob_rule, .help = "What inputs and templates name it by."},
    {ALWAYS("size", count), .help = "In bytes."},
    {0},
};
static const struct field blob = {SHAPE("Blob", blob_fields)};

static const struct field link_order = {SHAPE_OF("LinkOrder", link_order_table)};

static const struct field link_fields[] = {
    {ALWAYS("url", text), .help = "Whoever has it can download."},
    {ALWAYS("expires_at", time), .help = "When it stops working."},
    {0},
};
static const struct field signed_link = {SHAPE("Link", link_fields)};

static const struct field shown_file = {MEDIA("*/*"), .help = "Typed by its name's ending."};

#define DOWNLOAD .headers = {"Range", "If-Range"}, .statuses = {200, 206, 409, 416}

static const struct route routes[] = {
    {"PUT", "/v1/blobs", SCOPE_SUBMIT, blobs_store, "uploadBlob", "Store bytes, for inputs",
     .takes = &any_bytes, .gives = &blob, .statuses = {201}},
    {"GET", "/v1/jobs/{id}/outputs", SCOPE_READ, outputs_send, "downloadOutputs",
     "Download all of a job's outputs", .gives = &any_tar, DOWNLOAD},
    {"GET", "/v1/jobs/{id}/outputs/{path}", SCOPE_READ, outputs_send, "downloadOutput",
     "Download one output", .gives = &any_bytes, DOWNLOAD},
    {"POST", "/v1/jobs/{id}/links", SCOPE_READ, links_create, "createLink",
     "Make a signed link to outputs", .takes = &link_order, .gives = &signed_link,
     .statuses = {201, 409}},
    {"GET", "/v1/links/{id}", SCOPE_OPEN, links_send, "downloadSharedOutputs",
     "Download all outputs, by a link", .parameters = {"token"}, .gives = &any_tar, DOWNLOAD},
    {"GET", "/v1/links/{id}/{path}", SCOPE_OPEN, links_send, "downloadSharedOutput",
     "Download one output, by a link", .parameters = {"token"}, .gives = &shown_file, DOWNLOAD},
    {0},
};

const struct resource file_resource = {"files", "What goes into jobs, and what comes out.", routes,
                                       parameters};
