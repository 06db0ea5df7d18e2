#include "schemas/job.h"

#include <string.h>

/* Linux refuses a longer argument or variable. */
#define LONGEST_ARGUMENT (127 * 1024)

static bool is_path_below(const char *path)
{
    g_auto(GStrv) steps = g_strsplit(path, "/", -1);
    for (char **step = steps; *step; step++) {
        if (**step == '\0' || g_str_equal(*step, ".") || g_str_equal(*step, "..") ||
            strlen(*step) > NAME_MAX) {
            return false;
        }
    }
    return *path != '\0';
}

static bool is_blob_name(const char *name)
{
    const char *hex = g_str_has_prefix(name, "sha256:") ? name + strlen("sha256:") : "";
    return strlen(hex) == 64 && strspn(hex, "0123456789abcdef") == 64;
}

static bool is_base(const char *name)
{
    return g_str_equal(name, "base");
}

const struct text_rule job_id_rule = {
    128, "A-Za-z0-9", "A-Za-z0-9._:-",
    .shape = "an id: letters, digits and . _ : -, starting with a letter or a digit"};
const struct text_rule queue_name_rule = {
    63, "a-z0-9", "a-z0-9_-",
    .shape = "a queue's name: a-z, 0-9, _ and -, starting with a letter or a digit"};
const struct text_rule path_rule = {
    1024, .accepts = is_path_below,
    .shape = "a relative path such as \"data/a.txt\", with no empty, \".\" or \"..\" step"};
static const struct text_rule blob_rule = {
    200, .accepts = is_blob_name, .shape = "a blob: \"sha256:\" and 64 lower-case hex digits"};
static const struct text_rule template_rule = {200, .accepts = is_base,
                                               .shape = "a template; the only one is \"base\""};
static const struct text_rule argument_rule = {.longest = LONGEST_ARGUMENT};
static const struct text_rule variable_rule = {
    256, "^= ", "^= ", .shape = "a variable's name, which has no = and no space"};
static const struct text_rule label_key_rule = {
    128, "A-Za-z0-9_", "A-Za-z0-9_./:-", .shape = "a label's name: letters, digits and _ . / : -"};
static const struct text_rule label_value_rule = {.longest = 1024};

static const struct field limit_fields[] = {
    {FIELD_AS("cpu", cores, limits, cpu_millis), .fallback = 1000, .min = 10, .max = 1024 * 1000LL,
     .help = "Cores' worth of processor time."},
    {FIELD_AS("memory", size, limits, memory_bytes), .fallback = 512 * MIB, .min = 8 * MIB,
     .max = 16 * TIB, .help = "Most memory in use at once."},
    {FIELD_AS("disk", size, limits, disk_bytes), .fallback = GIB, .min = MIB, .max = 8 * TIB,
     .help = "Room for inputs, outputs and all else that the job writes."},
    {FIELD(count, limits, processes), .fallback = 256, .min = 1, .max = 65536,
     .help = "Most processes and threads at once."},
    {FIELD_AS("timeout", duration, limits, timeout_ms), .fallback = 10 * MINUTE_MS, .min = 1,
     .max = DAY_MS, .help = "Wall time until the command is killed. Transfers do not count."},
    {FIELD_AS("logs", size, limits, log_bytes), .fallback = 64 * MIB, .min = 16 * KIB,
     .max = 16 * GIB, .help = "How much of each of stdout and stderr is kept."},
    {0},
};
static const struct table limit_table = {limit_fields, sizeof(struct limits), NULL};

static bool check_source(const void *object, struct error *err)
{
    const struct source *source = object;
    if (!!source->text + !!source->blob + !!source->job != 1) {
        return error_set(err, ERROR_INVALID, "needs exactly one of text, blob and job");
    }
    if (source->path && !source->job) {
        return error_set(err, ERROR_INVALID, "path names an output of a job, so it needs job");
    }
    bool one_file = !source->job || source->path;
    if (source->unpack && (source->text || !one_file)) {
        return error_set(err, ERROR_INVALID, "unpack needs a blob, or a job and a path");
    }
    if (source->executable && (source->unpack || !one_file)) {
        return error_set(err, ERROR_INVALID, "executable applies to one file, not to a folder");
    }
    return true;
}

static const struct field source_fields[] = {
    {FIELD(content, source, text), .help = "The file's contents."},
    {FIELD(text, source, blob), .rule = &blob_rule, .help = "A blob that was uploaded earlier."},
    {FIELD(text, source, job), .rule = &job_id_rule, .help = "A finished job, for its outputs."},
    {FIELD(text, source, path), .rule = &path_rule,
     .help = "One output of that job. Without it, the input is a folder of them all."},
    {FIELD(flag, source, unpack), .help = "Unpack this tar archive into a folder."},
    {FIELD(flag, source, executable), .help = "Let the file be run."},
    {0},
};
static const struct table source_table = {source_fields, sizeof(struct source), check_source};

static const struct field argument = {.type = &field_text, .rule = &argument_rule};
static const struct field arguments = {.type = &field_list, .item = &argument, .max = 65536};

static bool command_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                         struct error *err)
{
    (void)field;
    if (!json_is_array(value) && !json_is_string(value)) {
        return field_mismatch(value, "text or a list", err);
    }
    const struct field *form = json_is_array(value) ? &arguments : &argument;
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
    return json_pack("{s[oo] si si}", "anyOf", field_text.describe(&argument),
                     field_list.describe(&arguments), "minLength", 1, "minItems", 1);
}

static const struct field_type field_command = {command_read, command_write, command_describe,
                                                NULL};

static const struct field stdin_fields[] = {
    {FIELD(text, source, blob), .rule = &blob_rule, .required = true,
     .help = "A blob that was uploaded earlier."},
    {0},
};
static const struct table stdin_table = {stdin_fields, sizeof(struct source), NULL};

static bool stdin_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                       struct error *err)
{
    struct source *source = slot;
    return json_is_object(value) ? table_read(&stdin_table, value, typing, source, err)
                                 : field_content.read(field, value, typing, &source->text, err);
}

static json_t *stdin_write(const struct field *field, const void *slot)
{
    (void)field;
    const struct source *source = slot;
    if (source->blob) {
        return table_write(&stdin_table, source, json_object());
    }
    return json_string_length(source->text) > 0 ? json_incref(source->text) : NULL;
}

static json_t *stdin_describe(const struct field *field)
{
    return json_pack("{s[oo]}", "anyOf", field_content.describe(field),
                     table_describe(&stdin_table));
}

static const struct field_type field_stdin = {stdin_read, stdin_write, stdin_describe, NULL};

static const struct field input = {.type = &field_object, .table = &source_table};
static const struct field label = {.type = &field_text, .rule = &label_value_rule};

const char *const priority_names[] = {"normal", "high", "low", NULL};

static const struct field job_fields[] = {
    {FIELD(text, job, id), .rule = &job_id_rule,
     .help = "The same id and document is the same job. Made up if left out."},
    {FIELD(command, job, command), .required = true,
     .help = "A list is executed as it is; text goes to /bin/sh -c."},
    {FIELD(text, job, template), .rule = &template_rule, .fallback_text = "base",
     .help = "The sandbox's root filesystem."},
    {FIELD(map, job, env), .rule = &variable_rule, .item = &argument, .max = 4096,
     .help = "Environment variables."},
    {FIELD_AS("stdin", stdin, job, standard_input), .help = "What the command reads."},
    {FIELD(map, job, inputs), .rule = &path_rule, .item = &input, .max = 10000,
     .help = "Files and folders, by their path below /job."},
    {FIELD(object, job, limits), .table = &limit_table, .help = "What the job may use."},
    {FIELD(choice, job, network), .choices = (const char *const[]){"none", NULL},
     .help = "What the job can reach besides its own loopback."},
    {FIELD(choice, job, runtime), .choices = (const char *const[]){"namespace", NULL},
     .help = "The kind of sandbox."},
    {FIELD(text, job, queue), .rule = &queue_name_rule, .fallback_text = "default",
     .help = "Queues are served in turn, so that one backlog does not hold up another."},
    {FIELD(choice, job, priority), .choices = priority_names,
     .help = "The job's rank among those that wait."},
    {FIELD_AS("delay", duration, job, delay_ms), .max = 366 * DAY_MS, .sparse = true,
     .help = "How long to wait before it may start."},
    {FIELD_AS("run_at", time, job, run_at_ms), .help = "When it may start."},
    {FIELD_AS("expires", duration, job, expires_ms), .min = 1, .max = 366 * DAY_MS, .sparse = true,
     .help = "It is not started later than this after it was due."},
    {FIELD(optional, job, retry), .table = &retry_table, .help = "When to try again."},
    {FIELD(flag, job, at_most_once), .help = "Fail as worker_lost rather than ever start again."},
    {FIELD(optional, job, concurrency), .table = &concurrency_table,
     .help = "Bounds that it shares with every job that has the same key."},
    {FIELD(map, job, labels), .rule = &label_key_rule, .item = &label, .max = 64,
     .help = "Text to find the job by."},
    {0},
};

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
    return true;
}

const struct table job_table = {job_fields, sizeof(struct job), check_job};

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

struct source job_source(json_t *value)
{
    struct source source = {0};
    bool was_checked = table_read(&source_table, value, TYPING_STRICT, &source, &(struct error){0});
    g_assert(was_checked);
    return source;
}
