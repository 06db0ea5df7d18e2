#include "schemas/source.h"

#include <glib.h>

#include "schemas/names.h"
#include "schemas/url.h"

bool source_is_s3_folder(const struct source *source)
{
    return source->url && url_is_s3(source->url) && g_str_has_suffix(source->url, "/");
}

static bool check_source(const void *object, struct error *err)
{
    const struct source *source = object;
    if (!!source->text + !!source->blob + !!source->job + !!source->url + !!source->secret != 1) {
        return error_set(err, ERROR_INVALID,
                         "needs exactly one of text, blob, job, url and secret");
    }
    if (source->path && !source->job) {
        return error_set(err, ERROR_INVALID, "path names an output of a job, so it needs job");
    }
    bool one_file = source->job ? source->path != NULL : !source_is_s3_folder(source);
    if (source->unpack && (source->text || source->secret || !one_file)) {
        return error_set(err, ERROR_INVALID,
                         "unpack needs a blob, a url of one file, or a job and a path");
    }
    if (source->mount && !source->blob) {
        return error_set(err, ERROR_INVALID, "mount needs a blob");
    }
    if (source->executable && (source->unpack || !one_file)) {
        return error_set(err, ERROR_INVALID, "executable applies to one file, not to a folder");
    }
    return true;
}

static const struct field source_fields[] = {
    {FIELD(content, source, text), .help = "The file's contents."},
    {FIELD(text, source, blob), .rule = &blob_rule, .help = "A blob that was uploaded earlier."},
    {FIELD(text, source, job), .rule = &job_ref_rule, .help = "A finished job, for its outputs."},
    {FIELD(text, source, path), .rule = &path_rule,
     .help = "One output of that job. Without it, the input is a folder of them all."},
    {FIELD(source_url, source, url),
     .help = "An https or http URL, or s3://BUCKET/KEY; with a slash at its end, a whole folder."},
    {FIELD(text, source, secret), .rule = &secret_name_rule,
     .help = "One of the project's secrets."},
    {FIELD(flag, source, unpack), .help = "Unpack this tar archive into a folder."},
    {FIELD(flag, source, executable), .help = "Let the file be run."},
    {FIELD(flag, source, mount),
     .help = "Link to a read-only copy that the worker keeps, outside limits.disk."},
    {0},
};
const struct table source_table = {source_fields, sizeof(struct source), check_source};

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

const struct field_type field_stdin = {stdin_read, stdin_write, stdin_describe, NULL};

struct source job_source(json_t *value)
{
    struct source source = {0};
    bool was_checked = table_read(&source_table, value, TYPING_STRICT, &source, &(struct error){0});
    g_assert(was_checked);
    return source;
}
