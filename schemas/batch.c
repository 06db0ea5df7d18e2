#include "schemas/batch.h"

static bool jobs_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                      struct error *err)
{
    (void)field, (void)typing;
    *(json_t **)slot = value;
    if (!json_is_array(value)) {
        return field_mismatch(value, "a list of jobs", err);
    }
    if (json_array_size(value) > BATCH_MAX_JOBS) {
        return error_set(err, ERROR_TOO_LARGE,
                         "has more than %d jobs; send them in several requests with one \"id\"",
                         BATCH_MAX_JOBS);
    }
    return json_array_size(value) > 0 || error_set(err, ERROR_INVALID, "is empty");
}

static const struct field_type field_jobs = {.read = jobs_read};

static const struct field batch_fields[] = {
    {FIELD(text, batch_request, id), .rule = &job_id_rule},
    {FIELD(jobs, batch_request, jobs), .required = true},
    {0},
};
static const struct table batch_table = {batch_fields, sizeof(struct batch_request), NULL};

bool batch_request_read(json_t *document, struct batch_request *batch, struct error *err)
{
    if (!json_is_object(document)) {
        field_mismatch(document, "a mapping such as {\"jobs\": [...]}", err);
        return error_set(err, ERROR_INVALID, "a batch %s", err->message);
    }
    return table_read(&batch_table, document, TYPING_STRICT, batch, err);
}
