#include "cli/job_file.h"

#include <string.h>
#include <sys/stat.h>

#include "cli/input_file.h"
#include "cli/submission.h"
#include "lib/base/cleanup.h"
#include "lib/digest/digest.h"
#include "schemas/pipeline.h"

/* Leaves room for a job that is spelled with spaces and escapes. */
#define LINE_MAX_BYTES (8 * JOB_MAX_BYTES)

/* Finding a line in a list takes a pass over all of it. */
#define MAX_LINES_SOUGHT 20

/* What a line says about the format of its file. */
struct hint {
    char first; /* 0 if there is no line */
    bool is_object;
};

static bool read_hint(struct line_reader *reader, struct hint *hint, struct error *err)
{
    struct span line;
    enum reading reading = line_reader_next(reader, DEADLINE_NONE, &line, err);
    if (reading == READING_GOT) {
        size_t size = (size_t)(line.end - line.start);
        json_auto_t *value =
            size <= LINE_MAX_BYTES ? json_loadb(line.start, size, JSON_ALLOW_NUL, NULL) : NULL;
        *hint = (struct hint){*line.start, json_is_object(value)};
        /* No line of UTF-16 could be read, so that is said once. */
        if (reader->number <= 2 && memchr(line.start, '\0', size)) {
            return error_set(err, ERROR_INVALID, "not UTF-8 text; save the file as UTF-8");
        }
    }
    return reading != READING_FAILED;
}

static bool tell_json_lines(struct job_file *file, bool as_batch, bool *is_lines, struct error *err)
{
    struct hint one = {0};
    struct hint two = {0};
    if (!read_hint(&file->reader, &one, err)) {
        return false;
    }
    bool is_yaml = input_file_has_extension(file->name, ".yaml", ".yml");
    if (input_file_has_extension(file->name, ".jsonl", ".ndjson") ||
        (as_batch && one.is_object && !is_yaml)) {
        *is_lines = one.first != '[';
        return true;
    }
    if (one.first == '{' && !read_hint(&file->reader, &two, err)) {
        return false;
    }
    /* What may follow a mapping in YAML is a comment or a document's marker. */
    *is_lines = one.is_object ? !strchr("#-.", two.first)
                              : two.is_object && !is_yaml &&
                                    !input_file_has_extension(file->name, ".json", NULL);
    return true;
}

static bool read_document(struct job_file *file, bool as_batch, struct error *err)
{
    GString *text = file->reader.buffer;
    if (!line_reader_fill(&file->reader, err) || !input_file_check_text(text, err)) {
        return false;
    }
    file->document = input_file_parse(file->name, text, &file->typing, err);
    if (!file->document) {
        return false;
    }
    file->can_rewind = true;
    file->kind = document_is_pipeline(file->document)        ? SUBJECT_PIPELINE
                 : as_batch || json_is_array(file->document) ? SUBJECT_BATCH
                                                             : SUBJECT_JOB;
    return !json_is_null(file->document) || error_set(err, ERROR_INVALID, "holds no job");
}

static bool read_start(struct job_file *file, bool as_batch, struct error *err)
{
    bool is_lines = false;
    if (!tell_json_lines(file, as_batch, &is_lines, err)) {
        return false;
    }
    if (!is_lines) {
        return read_document(file, as_batch, err);
    }
    struct stat status;
    file->kind = SUBJECT_BATCH;
    file->can_rewind = fstat(file->reader.fd, &status) == 0 && S_ISREG(status.st_mode);
    file->size_bytes = file->can_rewind ? status.st_size - file->origin : -1;
    line_reader_rewind(&file->reader);
    return true;
}

struct job_file *job_file_new(int fd, const char *name, bool as_batch, struct error *err)
{
    struct job_file *file = g_new(struct job_file, 1);
    *file = (struct job_file){
        .name = name,
        .size_bytes = -1,
        .reader = line_reader_start(fd),
        .origin = lseek(fd, 0, SEEK_CUR),
    };
    if (!read_start(file, as_batch, err)) {
        error_record_context(err, "%s", name);
        job_file_drop(&file);
    }
    return file;
}

void job_file_drop(struct job_file **slot)
{
    struct job_file *file = g_steal_pointer(slot);
    if (file) {
        json_decref(file->document);
        line_reader_clear(&file->reader);
        census_clear(&file->census);
        g_free(file);
    }
}

bool job_file_rewind(struct job_file *file, struct error *err)
{
    census_clear(&file->census);
    file->items_read = 0;
    if (file->document) {
        return true;
    }
    int fd = file->reader.fd;
    line_reader_clear(&file->reader);
    file->reader = line_reader_start(fd);
    line_reader_rewind(&file->reader);
    return lseek(fd, file->origin, SEEK_SET) >= 0 || error_from_errno(err, "%s: seek", file->name);
}

/* "line 3", or "job 2" once that would take too long; to be freed. */
static char *describe_place(struct job_file *file, size_t place, const char *field)
{
    if (!file->document) {
        return g_strdup_printf("line %zu", place);
    }
    if (file->lines_sought++ >= MAX_LINES_SOUGHT) {
        return g_strdup_printf("job %zu", place + 1);
    }
    g_autofree char *path = json_is_array(file->document)
                                ? g_strdup_printf("[%zu]%s%s", place, *field ? "." : "", field)
                                : g_strdup(field);
    const GString *text = file->reader.buffer;
    return g_strdup_printf("line %zu", document_find_line(text->str, text->len, path));
}

bool job_file_blame(struct job_file *file, size_t place, struct error *err)
{
    if (file->lines_sought == 0) {
        input_file_hint(file->reader.buffer->str, file->typing, err);
    }
    g_autofree char *where = describe_place(file, place, err->field);
    return error_wrap(err, "%s: %s", file->name, where);
}

void file_job_clear(void *job)
{
    struct file_job *it = job;
    free(it->json);
    g_free(it->own_id);
    *it = (struct file_job){0};
}

static json_t *parse_line(struct span line, struct error *err)
{
    size_t size = (size_t)(line.end - line.start);
    if (size > LINE_MAX_BYTES) {
        error_record(err, ERROR_TOO_LARGE, "a job may take up %s; use blobs for inputs",
                     units_format_size(JOB_MAX_BYTES).text);
        return NULL;
    }
    json_t *document = document_from_json(line.start, size, err);
    if (!document && !g_utf8_validate_len(line.start, size, NULL)) {
        error_record(err, ERROR_INVALID, "not UTF-8 text; save the file as UTF-8");
    } else if (!document) {
        /* The parser saw one line, and so its message starts with "line 1: ". */
        error_record(err, ERROR_INVALID, "%s; JSON Lines has one whole job on each line",
                     strstr(err->message, "not valid") ?: err->message);
    }
    return document;
}

/* *document is a new reference, or NULL with `err` set if the line is not JSON. */
static enum reading next_document(struct job_file *file, int64_t deadline_ms, size_t *place,
                                  json_t **document, struct error *err)
{
    if (file->document) {
        *place = file->items_read++;
        *document =
            json_incref(json_is_array(file->document) ? json_array_get(file->document, *place)
                        : *place == 0                 ? file->document
                                                      : NULL);
        return *document ? READING_GOT : READING_ENDED;
    }
    struct span line;
    enum reading reading = line_reader_next(&file->reader, deadline_ms, &line, err);
    if (reading == READING_FAILED) {
        job_file_blame(file, file->reader.number + 1, err);
    }
    *place = file->reader.number;
    *document = reading == READING_GOT ? parse_line(line, err) : NULL;
    return reading;
}

static bool take_job(struct job_file *file, const json_t *checked, struct file_job *job,
                     struct error *err)
{
    job->json = json_dumps(checked, JSON_COMPACT | JSON_SORT_KEYS);
    job->own_id = g_strdup(json_string_value(json_object_get(checked, "id")));
    const char *identity = job->own_id ?: job->json;
    struct digest digest = digest_of(identity, strlen(identity));
    memcpy(job->sighting.fingerprint.bytes, digest.bytes, sizeof job->sighting.fingerprint);
    job->sighting.first_place = (uint32_t)job->place;
    return census_add(&file->census, &job->sighting, err);
}

enum reading job_file_next(struct job_file *file, int64_t deadline_ms, struct file_job *job,
                           struct error *err)
{
    *job = (struct file_job){0};
    json_auto_t *document = NULL;
    enum reading reading = next_document(file, deadline_ms, &job->place, &document, err);
    if (reading != READING_GOT) {
        return reading;
    }
    json_auto_t *checked = document ? submission_check(document, file->typing, err) : NULL;
    if (checked && !take_job(file, checked, job, err)) {
        file_job_clear(job);
        return READING_FAILED;
    }
    if (job->own_id && job->sighting.count > 1) {
        g_autofree char *first = describe_place(file, job->sighting.first_place, "");
        error_record(err, ERROR_INVALID, "\"%s\" is already the id of the job at %s", job->own_id,
                     first);
        error_record_field(err, "id");
        g_clear_pointer(&job->json, free);
    }
    if (!job->json) {
        document_name_field(err);
        job_file_blame(file, job->place, err);
    }
    return READING_GOT;
}
