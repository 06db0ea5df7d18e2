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

static json_t *jobs_describe(const struct field *field)
{
    json_t *schema = field_list.describe(field);
    json_object_set_new(schema, "minItems", json_integer(1));
    return schema;
}

static const struct field_type field_jobs = {.read = jobs_read, .describe = jobs_describe};

static const struct field batch_fields[] = {
    {FIELD(text, batch_request, id), .rule = &job_id_rule,
     .help = "Names the batch, and adds to it if it exists. Made up if left out."},
    {FIELD(jobs, batch_request, jobs), .item = &job_shape, .max = BATCH_MAX_JOBS, .required = true,
     .help = "If one is invalid or conflicts, none is submitted."},
    {0},
};
const struct table batch_request_table = {batch_fields, sizeof(struct batch_request), NULL};

bool batch_request_read(json_t *document, struct batch_request *batch, struct error *err)
{
    if (!json_is_object(document)) {
        field_mismatch(document, "a mapping such as {\"jobs\": [...]}", err);
        return error_set(err, ERROR_INVALID, "a batch %s", err->message);
    }
    return table_read(&batch_request_table, document, TYPING_STRICT, batch, err);
}

const char *const intake_names[] = {"closed", "open", "stopped", NULL};

static const struct text_rule sample_rule = {.longest = 2048};

static const struct field change_fields[] = {
    {FIELD(choice, batch_change, intake), .choices = intake_names, .required = true,
     .help = "While it is open, more jobs will come, so it is not final."},
    {FIELD(text, batch_change, source), .rule = &job_id_rule,
     .help = "What to find its bookmark by."},
    {FIELD(text, batch_change, sample), .rule = &sample_rule, .help = "The bookmark's text."},
    {0},
};
const struct table batch_change_table = {change_fields, sizeof(struct batch_change), NULL};

bool batch_change_read(json_t *document, struct batch_change *change, struct error *err)
{
    return table_read(&batch_change_table, document, TYPING_STRICT, change, err);
}
