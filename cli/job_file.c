#include "cli/job_file.h"

#include <string.h>

#include "cli/input_file.h"
#include "cli/member.h"
#include "cli/submission.h"
#include "lib/base/cleanup.h"
#include "lib/base/id.h"

#define FILE_MAX_BYTES GIB

#define BLANKS " \t\r\n"

enum format {
    FORMAT_YAML,
    FORMAT_JSON,
    FORMAT_JSON_LINES,
};

static bool starts_as_json_lines(const char *start)
{
    const char *end = strchrnul(start, '\n');
    json_auto_t *first = json_loadb(start, (size_t)(end - start), JSON_ALLOW_NUL, NULL);
    return json_is_object(first) && end[strspn(end, BLANKS)] == '{';
}

static enum format format_of(const char *path, const char *text)
{
    g_autofree char *name = g_ascii_strdown(path, -1);
    const char *start = text + strspn(text, BLANKS);
    if (g_str_has_suffix(name, ".jsonl") || g_str_has_suffix(name, ".ndjson") ||
        starts_as_json_lines(start)) {
        return *start == '[' ? FORMAT_JSON : FORMAT_JSON_LINES;
    }
    if (g_str_has_suffix(name, ".yaml") || g_str_has_suffix(name, ".yml")) {
        return FORMAT_YAML;
    }
    /* YAML can start with brackets too, but rarely with a quoted key. */
    bool quoted_key = *start != '"' && start[strspn(start, "[{" BLANKS)] == '"';
    return quoted_key || g_str_has_suffix(name, ".json") ? FORMAT_JSON : FORMAT_YAML;
}

static size_t line_of(const struct job_file *file, size_t index, const char *field)
{
    size_t line = g_array_index(file->jobs, struct file_job, index).line;
    g_autofree char *path = file->is_list
                                ? g_strdup_printf("[%zu]%s%s", index, *field ? "." : "", field)
                                : g_strdup(field);
    return line ?: document_find_line(file->text->str, file->text->len, path);
}

bool job_file_blame(const struct job_file *file, size_t index, struct error *err)
{
    return error_wrap(err, "%s: line %zu", file->name, line_of(file, index, err->field));
}

static void give_id(const struct job_file *file, json_t *document)
{
    const json_t *id = json_object_get(document, "id");
    if (!id || json_is_null(id)) {
        json_object_set_new(document, "id",
                            file->batch_id ? json_sprintf("%s-%u", file->batch_id, file->jobs->len)
                                           : json_string(id_new().text));
    }
}

static bool add_job(struct job_file *file, json_t *document, enum typing typing, size_t line,
                    struct error *err)
{
    size_t index = file->jobs->len;
    g_array_append_val(file->jobs, ((struct file_job){.line = line}));
    give_id(file, document);
    json_auto_t *checked = submission_check(document, typing, err);
    if (!checked) {
        document_name_field(err);
        return job_file_blame(file, index, err);
    }
    struct file_job *job = &g_array_index(file->jobs, struct file_job, index);
    job->id = g_strdup(member_text(checked, "id"));
    job->json = json_dumps(checked, JSON_COMPACT);
    return true;
}

static void become_batch(struct job_file *file)
{
    file->batch_id = file->batch_id ?: g_strdup(id_new().text);
}

static bool read_lines(struct job_file *file, struct error *err)
{
    become_batch(file);
    const char *end = file->text->str + file->text->len;
    size_t line = 1;
    for (const char *at = file->text->str, *stop; at < end; at = stop + 1, line++) {
        stop = memchr(at, '\n', (size_t)(end - at)) ?: end;
        if (at + strspn(at, " \t\r") == stop) {
            continue;
        }
        json_auto_t *document = document_from_json(at, (size_t)(stop - at), err);
        if (!document) {
            /* The parser saw one line, and so its message starts with "line 1:". */
            return error_set(err, ERROR_INVALID,
                             "%s: line %zu%s; JSON Lines has one whole job on each line",
                             file->name, line, strchrnul(err->message, ':'));
        }
        if (!add_job(file, document, TYPING_STRICT, line, err)) {
            return false;
        }
    }
    return true;
}

static bool read_document(struct job_file *file, enum format format, struct error *err)
{
    const GString *text = file->text;
    enum typing typing = format == FORMAT_JSON ? TYPING_STRICT : TYPING_LOOSE;
    json_auto_t *document = format == FORMAT_JSON ? document_from_json(text->str, text->len, err)
                                                  : document_from_yaml(text->str, text->len, err);
    if (!document) {
        return error_wrap(err, "%s", file->name);
    }
    if (!json_is_array(document)) {
        return json_is_null(document) || add_job(file, document, typing, 0, err);
    }
    become_batch(file);
    file->is_list = true;
    size_t index;
    json_t *item;
    json_array_foreach (document, index, item) {
        if (!add_job(file, item, typing, 0, err)) {
            return false;
        }
    }
    return true;
}

/* The server would find a clash between two requests only after it had taken the first. */
static bool check_ids_differ(const struct job_file *file, struct error *err)
{
    json_auto_t *places = json_object();
    for (size_t i = 0; i < file->jobs->len; i++) {
        const char *id = g_array_index(file->jobs, struct file_job, i).id;
        const json_t *first = json_object_get(places, id);
        if (first) {
            error_record(err, ERROR_INVALID, "id: \"%s\" is already the id of the job on line %zu",
                         id, line_of(file, (size_t)json_integer_value(first), ""));
            return job_file_blame(file, i, err);
        }
        json_object_set_new(places, id, json_integer((json_int_t)i));
    }
    return true;
}

static bool read_jobs(struct job_file *file, const char *path, struct error *err)
{
    if (!input_file_read_text(path, FILE_MAX_BYTES, file->text, err)) {
        return error_wrap(err, "%s", file->name);
    }
    enum format format = format_of(path, file->text->str);
    if (!(format == FORMAT_JSON_LINES ? read_lines(file, err) : read_document(file, format, err))) {
        return false;
    }
    return file->jobs->len > 0 ? check_ids_differ(file, err)
                               : error_set(err, ERROR_INVALID, "%s: holds no job", file->name);
}

static void file_job_clear(void *slot)
{
    struct file_job *job = slot;
    g_free(job->id);
    free(job->json);
}

struct job_file *job_file_read(const char *path, const char *batch_id, struct error *err)
{
    struct job_file *file = g_new0(struct job_file, 1);
    file->name = g_str_equal(path, "-") ? "stdin" : path;
    file->text = g_string_new("");
    file->batch_id = g_strdup(batch_id);
    file->jobs = g_array_new(false, false, sizeof(struct file_job));
    g_array_set_clear_func(file->jobs, file_job_clear);
    if (!read_jobs(file, path, err)) {
        job_file_drop(&file);
    }
    return file;
}

void job_file_drop(struct job_file **slot)
{
    struct job_file *file = g_steal_pointer(slot);
    if (file) {
        g_array_unref(file->jobs);
        g_string_free(file->text, true);
        g_free(file->batch_id);
        g_free(file);
    }
}
