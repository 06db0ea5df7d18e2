#include "schemas/job.h"

#include <string.h>

#include "schemas/lane.h"
#include "schemas/shape.h"
#include "schemas/template.h"
#include "schemas/url.h"

/* Linux refuses a longer argument or variable. */
#define LONGEST_ARGUMENT (127 * 1024)

static bool is_user(const char *name)
{
    return g_str_equal(name, "user") || g_str_equal(name, "root");
}

const struct text_rule job_user_rule = {64, .accepts = is_user, .pattern = "^(user|root)$",
                                        .shape = "\"user\" or \"root\""};
static const struct text_rule argument_rule = {.longest = LONGEST_ARGUMENT};
const struct text_rule variable_rule = {
    256, "^= ", "^= ", .shape = "a variable's name, which has no = and no space"};
const struct text_rule label_key_rule = {128, "A-Za-z0-9_", "A-Za-z0-9_./:-",
                                         .shape = "a label's name: letters, digits and _ . / : -"};
static const struct text_rule label_value_rule = {.longest = 1024};

const struct field argument_field = {.type = &field_text, .rule = &argument_rule};
static const struct field arguments = {.type = &field_list, .item = &argument_field, .max = 65536};

static bool command_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                         struct error *err)
{
    (void)field;
    if (!json_is_array(value) && !json_is_string(value)) {
        return field_mismatch(value, "text or a list", err);
    }
    const struct field *form = json_is_array(value) ? &arguments : &argument_field;
    if (!form->type->read(form, value, typing, slot, err)) {
        return false;
    }
    *(json_t **)slot = value;
    return json_string_length(json_is_array(value) ? json_array_get(value, 0) : value) > 0 ||
           error_set(err, ERROR_INVALID, "is empty");
}

static json_t *command_write(const struct field *field, const void *slot)
{
    return field_content.write(field, slot);
}

static json_t *command_describe(const struct field *field)
{
    (void)field;
    return json_pack("{s[oo] si si}", "anyOf", field_text.describe(&argument_field),
                     field_list.describe(&arguments), "minLength", 1, "minItems", 1);
}

const struct field_type field_command = {command_read, command_write, command_describe, NULL};

static const struct field input = {SHAPE_OF("Input", source_table)};
const struct field label_field = {.type = &field_text, .rule = &label_value_rule};

const char *const runtime_names[] = {"namespace", "gvisor", "microvm", "e2b", NULL};
const char *const priority_names[] = {"normal", "high", "low", NULL};

static const struct field job_fields[] = {
    {FIELD(text, job, id), .rule = &job_id_rule,
     .help = "The same id and document is the same job. Made up if left out."},
    {FIELD(command, job, command), .help = "A list is executed as it is; text goes to /bin/sh -c."},
    {FIELD(map, job, lanes), .rule = &lane_name_rule, .item = &lane_field, .max = LANES_MAX,
     .help = "In place of `command`: several, by name, that run side by side."},
    {FIELD(text, job, template), .rule = &template_rule, .fallback_text = BASE_TEMPLATE,
     .help = "The sandbox's root filesystem."},
    {FIELD(text, job, user), .rule = &job_user_rule,
     .help = "`user`, or `root` of the sandbox only. By default, the template's."},
    {FIELD(text, job, workdir), .rule = &workdir_rule,
     .help = "Where the command starts, if not in /job."},
    {FIELD(flag, job, save_layer),
     .help = "If the command succeeds, store what it changed as a layer for a template."},
    {FIELD(map, job, env), .rule = &variable_rule, .item = &argument_field, .max = 4096,
     .help = "Environment variables."},
    {FIELD(list, job, secrets), .item = &secret_name_field, .max = SECRETS_PER_LIST, .sparse = true,
     .help = "The project's secrets to set as variables."},
    {FIELD_AS("stdin", stdin, job, standard_input), .help = "What the command reads."},
    {FIELD(map, job, inputs), .rule = &path_rule, .item = &input, .max = 10000,
     .help = "Files and folders, by their path below /job."},
    {FIELD(s3_url, job, deliver_to),
     .help = "An s3:// folder in one of the project's buckets, for a copy of the outputs."},
    {FIELD(object, job, limits), .table = &limit_table, .title = "Limits",
     .help = "What the job may use."},
    {FIELD(network, job, network), .title = "Network",
     .help = "What the job can reach besides its own loopback."},
    {FIELD(choice, job, runtime), .choices = runtime_names,
     .help = "The kind of sandbox. By default, the weakest that its project allows."},
    {FIELD(text, job, queue), .rule = &queue_name_rule, .fallback_text = "default",
     .help = "Queues are served in turn, so that one backlog does not hold up another."},
    {FIELD(choice, job, priority), .choices = priority_names,
     .help = "The job's rank among those that wait."},
    {FIELD_AS("delay", duration, job, delay_ms), .max = 366 * DAY_MS, .sparse = true,
     .help = "How long to wait before it may start."},
    {FIELD_AS("run_at", time, job, run_at_ms), .help = "When it may start."},
    {FIELD_AS("expires", duration, job, expires_ms), .min = 1, .max = 366 * DAY_MS, .sparse = true,
     .help = "It is not started later than this after it was due."},
    {FIELD(optional, job, retry), .table = &retry_table, .title = "Retry",
     .help = "When to try again."},
    {FIELD(flag, job, at_most_once), .help = "Fail as worker_lost rather than ever start again."},
    {FIELD(optional, job, concurrency), .table = &concurrency_table, .title = "Concurrency",
     .help = "Bounds that it shares with every job that has the same key."},
    {FIELD(map, job, labels), .rule = &label_key_rule, .item = &label_field, .max = 64,
     .help = "Text to find the job by."},
    {FIELD(url, job, webhook),
     .help = "Where to POST its result, in place of the project's webhook."},
    {0},
};

static size_t count_mounts(const struct job *job)
{
    size_t count = 0;
    const char *path;
    json_t *source;
    json_object_foreach (job->inputs, path, source) {
        count += json_is_true(json_object_get(source, "mount"));
    }
    return count;
}

bool secrets_check_apart(const json_t *secrets, const json_t *env, struct error *err)
{
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        if (json_object_get(env, json_string_value(json_array_get(secrets, i)))) {
            error_record(err, ERROR_INVALID, "is also in env");
            return error_in_field(err, "secrets[%zu]", i);
        }
    }
    return true;
}

static bool check_job(const void *object, struct error *err)
{
    const struct job *job = object;
    if (job->delay_ms > 0 && job->run_at_ms > 0) {
        error_record(err, ERROR_INVALID, "cannot be given together with delay");
        return error_in_field(err, "run_at");
    }
    if (job->at_most_once && job->retry.attempts > 1) {
        error_record(err, ERROR_INVALID, "cannot be given together with at_most_once");
        return error_in_field(err, "retry");
    }
    if (count_mounts(job) > JOB_MAX_MOUNTS) {
        error_record(err, ERROR_TOO_LARGE, "more than %d are mounted; put them in an archive",
                     JOB_MAX_MOUNTS);
        return error_in_field(err, "inputs");
    }
    return secrets_check_apart(job->secrets, job->env, err) && lanes_check(job, err);
}

const struct table job_table = {job_fields, sizeof(struct job), check_job};

static json_t *describe_given(const char *name)
{
    return json_pack("{s[s] s{s{s{ss}}}}", "required", name, "properties", name, "not", "type",
                     "null");
}

static json_t *job_describe(const struct field *field)
{
    (void)field;
    json_t *schema = table_describe(&job_table);
    json_object_set_new(schema, "oneOf",
                        json_pack("[oo]", describe_given("command"), describe_given("lanes")));
    return schema;
}

const struct field job_shape = {DESCRIBED("Job", job_describe)};

struct job *job_read(json_t *document, enum typing typing, struct error *err)
{
    if (!json_is_object(document)) {
        field_mismatch(document, "a mapping of fields, such as {\"command\": \"ls\"}", err);
        error_record(err, ERROR_INVALID, "a job %s", err->message);
        return NULL;
    }
    struct job *job = g_new0(struct job, 1);
    job->document = json_incref(document);
    if (!table_read(&job_table, document, typing, job, err)) {
        job_drop(&job);
    }
    return job;
}

struct job *job_unpack(const void *data, size_t size, struct error *err)
{
    json_auto_t *document = document_from_message(data, size, err);
    return document ? job_read(document, TYPING_STRICT, err) : NULL;
}

void job_free(struct job *job)
{
    if (job) {
        json_decref(job->document);
        g_free(job);
    }
}

void job_drop(struct job **job)
{
    g_clear_pointer(job, job_free);
}

json_t *job_write(const struct job *job)
{
    return table_write(&job_table, job, json_object());
}

bool job_names_runtime(const struct job *job)
{
    return json_is_string(json_object_get(job->document, "runtime"));
}

json_t *job_write_given(const struct job *job)
{
    json_t *document = job_write(job);
    const json_t *given = json_object_get(job->document, "limits");
    for (const struct field *field = limit_table.fields; field->name; field++) {
        const json_t *value = json_object_get(given, field->name);
        if (!value || json_is_null(value)) {
            json_object_del(json_object_get(document, "limits"), field->name);
        }
    }
    if (!job_names_runtime(job)) {
        json_object_del(document, "runtime");
    }
    return document;
}

GBytes *job_pack(const struct job *job, struct error *err)
{
    json_auto_t *document = job_write(job);
    g_autoptr(GBytes) packed = document_to_msgpack(document);
    if (g_bytes_get_size(packed) > JOB_MAX_BYTES) {
        error_record(err, ERROR_TOO_LARGE, "the job is larger than %s; upload inputs as blobs",
                     units_format_size(JOB_MAX_BYTES).text);
        return NULL;
    }
    return g_steal_pointer(&packed);
}
static json_t *gather_from_inputs(const struct job *job, const char *member)
{
    json_t *set = json_object();
    const char *path;
    json_t *source;
    json_object_foreach (job->inputs, path, source) {
        const char *name = json_string_value(json_object_get(source, member));
        if (name) {
            json_object_set_new(set, name, json_true());
        }
    }
    return set;
}

bool job_is_repeatable(const struct job *job)
{
    json_auto_t *urls = gather_from_inputs(job, "url");
    return json_object_size(urls) == 0 && !job->deliver_to && !job->save_layer;
}

json_t *job_sources(const struct job *job)
{
    return gather_from_inputs(job, "job");
}

static void add_names(json_t *set, const json_t *names)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        json_object_set_new(set, json_string_value(json_array_get(names, i)), json_true());
    }
}

json_t *job_secret_variables(const struct job *job)
{
    json_t *set = json_object();
    add_names(set, job->secrets);
    const char *name;
    json_t *lane;
    json_object_foreach (job->lanes, name, lane) {
        add_names(set, job_lane(lane).secrets);
    }
    return set;
}

json_t *job_secrets(const struct job *job)
{
    json_t *set = gather_from_inputs(job, "secret");
    json_object_update_new(set, job_secret_variables(job));
    return set;
}
