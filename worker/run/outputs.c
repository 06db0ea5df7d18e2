#include "worker/run/outputs.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "state/objects.h"

#define CHUNK_BYTES (256 * KIB)
#define MAX_ENTRIES (3 * OUTPUTS_MAX_FILES) /* folders and links too */
#define MAX_DEPTH 64

struct stored_file {
    char *path;
    int64_t size, offset;
    struct digest_hex sha256;
    bool executable;
};

struct storing {
    int fd;
    bool *is_cut_short;
    struct blob_store *store;
    char *key;
    struct blob_writer *writer; /* made with the first file */
    struct archive *archive;
    int64_t archive_bytes;
    int64_t room_bytes;
    GArray *files;
    size_t skipped;
    const json_t *lanes; /* the job's */
    size_t lane_values;
    int64_t value_bytes;
    struct harvest *harvest;
    struct error *err;
    char buffer[CHUNK_BYTES];
};

void harvest_clear(struct harvest *harvest)
{
    json_decref(harvest->outputs);
    json_decref(harvest->offsets);
    g_free(harvest->value);
    g_free(harvest->value_fault);
    g_free(harvest->note);
    *harvest = (struct harvest){0};
}

struct pack_bounds outputs_bounds(const struct limits *limits)
{
    return (struct pack_bounds){MAX_ENTRIES, MAX_DEPTH, limits->disk_bytes};
}

static la_ssize_t write_archive(struct archive *archive, void *context, const void *data,
                                size_t size)
{
    (void)archive;
    struct storing *storing = context;
    if (!storing->writer || !blob_writer_write(storing->writer, data, size, storing->err)) {
        g_clear_pointer(&storing->writer, blob_writer_free);
        return ARCHIVE_FATAL;
    }
    storing->archive_bytes += (int64_t)size;
    return (la_ssize_t)size;
}

static bool archive_failed(struct storing *storing)
{
    /* A writer that failed is gone, and has left its own error. */
    return storing->writer && error_set(storing->err, ERROR_SYSTEM, "write a tar archive: %s",
                                        archive_error_string(storing->archive));
}

static bool open_archive(struct storing *storing)
{
    storing->writer = blob_writer_new(storing->store, storing->key, storing->err);
    storing->archive = archive_write_new();
    /* GNU's format takes names as bytes, whatever the locale. Unbuffered, so offsets are known. */
    archive_write_set_format_gnutar(storing->archive);
    archive_write_set_bytes_per_block(storing->archive, 0);
    return storing->writer && (archive_write_open(storing->archive, storing, NULL, write_archive,
                                                  NULL) == ARCHIVE_OK ||
                               archive_failed(storing));
}

static bool write_header(struct storing *storing, const struct stored_file *file)
{
    struct archive_entry *member = archive_entry_new();
    archive_entry_copy_pathname(member, file->path);
    archive_entry_set_mode(member, AE_IFREG | (file->executable ? 0755 : 0644));
    archive_entry_set_size(member, file->size);
    archive_entry_set_mtime(member, clock_wall_ms() / SECOND_MS, 0);
    int status = archive_write_header(storing->archive, member);
    archive_entry_free(member);
    return status == ARCHIVE_OK || archive_failed(storing);
}

/* Reads the next of a file's bytes into the buffer, and counts them off *left. */
static bool read_chunk(struct storing *storing, int64_t *left, size_t *size)
{
    *size = (size_t)MIN(*left, CHUNK_BYTES);
    *left -= (int64_t)*size;
    *storing->is_cut_short = !entry_read_bytes(storing->fd, storing->buffer, *size, storing->err);
    return !*storing->is_cut_short;
}

static bool write_contents(struct storing *storing, struct stored_file *file)
{
    CLEANUP(hasher_drop) struct hasher *hasher = hasher_new();
    size_t size = 0;
    for (int64_t left = file->size; left > 0;) {
        if (!read_chunk(storing, &left, &size)) {
            return false;
        }
        hasher_add(hasher, storing->buffer, size);
        if (archive_write_data(storing->archive, storing->buffer, size) != (la_ssize_t)size) {
            return archive_failed(storing);
        }
    }
    file->sha256 = digest_to_hex(hasher_finish(hasher));
    return true;
}

static bool check_output(const struct storing *storing, const char *path, struct error *err)
{
    if (storing->files->len == OUTPUTS_MAX_FILES) {
        return error_set(err, ERROR_TOO_LARGE,
                         "there are more than %d files; put them in an archive", OUTPUTS_MAX_FILES);
    }
    if (!g_utf8_validate(path, -1, NULL)) {
        return error_set(err, ERROR_INVALID, "the name \"%s\" is not UTF-8", path);
    }
    return text_rule_check(&path_rule, path, strlen(path), err) || error_wrap(err, "%s", path);
}

static bool take_output(struct storing *storing, const char *path, const struct entry *entry)
{
    if (!check_output(storing, path, storing->err) ||
        (!storing->archive && !open_archive(storing))) {
        return false;
    }
    struct stored_file added = {g_strdup(path), entry->size, .executable = entry->mode & 0100};
    g_array_append_val(storing->files, added);
    struct stored_file *file =
        &g_array_index(storing->files, struct stored_file, storing->files->len - 1);
    if (!write_header(storing, file)) {
        return false;
    }
    file->offset = storing->archive_bytes;
    return write_contents(storing, file);
}

/* As text, so that no number is rounded. */
static void add_lane_value(struct harvest *harvest, const char *lane, const char *value)
{
    g_autofree char *earlier = harvest->value;
    harvest->value = g_strdup_printf("%.*s%s\"%s\":%s}", earlier ? (int)strlen(earlier) - 1 : 0,
                                     earlier ?: "", earlier ? "," : "{", lane, value);
}

/* A result.json that is refused fails the job, but does not cost it its files. */
static bool take_value(struct storing *storing, const struct entry *entry, const char *lane)
{
    struct harvest *harvest = storing->harvest;
    size_t size = 0;
    for (int64_t left = entry->size; left > 0;) {
        if (!read_chunk(storing, &left, &size)) {
            return false;
        }
    }
    struct error fault;
    g_autofree char *value = NULL;
    if (entry->kind != ENTRY_FILE) {
        error_record(&fault, ERROR_INVALID, "is %s", entry->detail);
    } else if ((storing->value_bytes += entry->size) > RESULT_MAX_BYTES) {
        error_record(&fault, ERROR_TOO_LARGE, "is larger than %s%s; write it to /job/out",
                     units_format_size(RESULT_MAX_BYTES).text,
                     lane ? ", with the other lanes'" : "");
    } else {
        value = result_check_value(storing->buffer, size, &fault);
    }
    if (value && lane) {
        add_lane_value(harvest, lane, value);
    } else if (value) {
        g_free(harvest->value);
        harvest->value = g_steal_pointer(&value);
    } else if (!harvest->value_fault) {
        harvest->value_fault = g_strconcat("result.json", lane ? " of lane " : "", lane ?: "", ": ",
                                           fault.message, NULL);
    }
    return true;
}

static bool take_entry(struct storing *storing, const struct entry *entry)
{
    storing->room_bytes -= entry->size;
    if (storing->room_bytes < 0) {
        return error_set(storing->err, ERROR_TOO_LARGE, "they are larger than limits.disk");
    }
    if (!storing->lanes && g_str_equal(entry->path, "result.json")) {
        return take_value(storing, entry, NULL);
    }
    const char *lane =
        g_str_has_prefix(entry->path, "result.json/") ? strchr(entry->path, '/') + 1 : "";
    if (json_object_get(storing->lanes, lane) && storing->lane_values++ < LANES_MAX) {
        return take_value(storing, entry, lane);
    }
    if (entry->kind == ENTRY_FILE && g_str_has_prefix(entry->path, "out/")) {
        return take_output(storing, entry->path + strlen("out/"), entry);
    }
    if (entry->kind != ENTRY_SKIPPED) {
        return error_set(storing->err, ERROR_INVALID, "the sandbox sent \"%s\"", entry->path);
    }
    if (storing->skipped++ == 0) {
        storing->harvest->note = g_strdup_printf(
            "%.200s is %.100s, and only regular files are outputs", entry->path, entry->detail);
    }
    return true;
}

static bool take_entries(struct storing *storing)
{
    g_autofree struct entry_text *text = g_new(struct entry_text, 1);
    /* And for each lane a result.json and an `out` that is no folder, and the end. */
    for (int count = 0; count < MAX_ENTRIES + 2 * LANES_MAX + 1; count++) {
        struct entry entry;
        if (!entry_read(storing->fd, &entry, text, storing->err)) {
            *storing->is_cut_short = true;
            return false;
        }
        if (entry.kind == ENTRY_END) {
            return true;
        }
        if (!take_entry(storing, &entry)) {
            return false;
        }
    }
    return error_set(storing->err, ERROR_TOO_LARGE, "there are more than %d entries", MAX_ENTRIES);
}

static bool commit(struct storing *storing)
{
    return !storing->archive ||
           ((archive_write_close(storing->archive) == ARCHIVE_OK || archive_failed(storing)) &&
            blob_writer_commit(storing->writer, storing->err));
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct stored_file *)a)->path, ((const struct stored_file *)b)->path);
}

static void list_files(GArray *files, struct harvest *harvest)
{
    g_array_sort(files, by_path);
    harvest->outputs = json_array();
    harvest->offsets = json_array();
    for (guint i = 0; i < files->len; i++) {
        const struct stored_file *file = &g_array_index(files, struct stored_file, i);
        struct output output = {file->path, file->size, file->sha256.text, file->executable};
        json_array_append_new(harvest->outputs, table_write(&output_table, &output, json_object()));
        json_array_append_new(harvest->offsets, json_integer(file->offset));
    }
}

static void clear_file(void *file)
{
    g_free(((struct stored_file *)file)->path);
}

bool outputs_store(struct blob_store *store, struct attempt attempt, const struct job *job, int fd,
                   struct harvest *harvest, bool *is_cut_short, struct error *err)
{
    g_autofree char *key = outputs_key(attempt);
    g_autoptr(GArray) files = g_array_new(false, false, sizeof(struct stored_file));
    g_array_set_clear_func(files, clear_file);
    g_autofree struct storing *storing = g_new(struct storing, 1);
    *storing = (struct storing){fd,
                                is_cut_short,
                                store,
                                key,
                                .room_bytes = job->limits.disk_bytes,
                                .lanes = job->lanes,
                                .files = files,
                                .harvest = harvest,
                                .err = err};
    *is_cut_short = false;
    bool is_stored = take_entries(storing) && commit(storing);
    /* The writer goes first, so that an unfinished archive is not padded out and sent. */
    g_clear_pointer(&storing->writer, blob_writer_free);
    archive_write_free(storing->archive);
    if (is_stored) {
        list_files(files, harvest);
    }
    return is_stored;
}
