#include "lib/tar/stream.h"

#include <archive.h>
#include <glib.h>
#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/base/units.h"
#include "lib/tar/header.h"

#define CHUNK_BYTES (128 * KIB)
#define ZSTD_WINDOW_MOST_BYTES (128 * MIB) /* that libzstd accepts */

/*
 * libarchive keeps a member's headers in memory, and a few compressed bytes can make any number.
 * Each member adds its share to an allowance, which cannot be saved up beyond the most.
 */
#define HEADERS_MOST_BYTES (4 * MIB)
#define HEADERS_SHARE_BYTES (16 * KIB)

static bool read_fd(void *fd, void *buffer, size_t size, size_t *got, struct error *err)
{
    return fd_read_full(*(int *)fd, buffer, size, got, err);
}

static bool write_fd(void *fd, const void *data, size_t size, struct error *err)
{
    return fd_write_all(*(int *)fd, data, size, err);
}

struct byte_source byte_source_of(const int *fd)
{
    return (struct byte_source){read_fd, (void *)fd};
}

struct byte_sink byte_sink_of(const int *fd)
{
    return (struct byte_sink){write_fd, (void *)fd};
}

struct tar_reader {
    struct archive *expander; /* only undoes the compression; NULL before the first member */
    struct archive *archive;  /* reads from `expander` */
    struct byte_source source;
    bool is_file;         /* the present member; what follows any other kind counts as headers */
    int64_t left;         /* of the present member's bytes */
    int64_t allowance;    /* for the next member's headers */
    int64_t stop;         /* the place in the archive that may not be passed */
    struct error failure; /* of kind 0 for none */
    size_t unused;        /* of `chunk` */
    char chunk[CHUNK_BYTES];
};

struct tar_reader *tar_reader_new(struct byte_source source)
{
    struct tar_reader *reader = g_new0(struct tar_reader, 1);
    reader->source = source;
    reader->allowance = HEADERS_MOST_BYTES;
    reader->archive = archive_read_new();
    archive_read_support_format_tar(reader->archive);
    return reader;
}

void tar_reader_drop(struct tar_reader **reader)
{
    if (*reader) {
        archive_read_free((*reader)->archive);
        archive_read_free((*reader)->expander);
    }
    g_clear_pointer(reader, g_free);
}

static bool fill_chunk(struct tar_reader *reader)
{
    struct error err;
    struct byte_source source = reader->source;
    if (reader->unused == 0 &&
        !source.read(source.context, reader->chunk, CHUNK_BYTES, &reader->unused, &err)) {
        reader->failure = err;
    }
    return reader->failure.kind == 0;
}

static la_ssize_t pull_stored(struct archive *expander, void *context, const void **data)
{
    (void)expander;
    struct tar_reader *reader = context;
    la_ssize_t size = fill_chunk(reader) ? (la_ssize_t)reader->unused : ARCHIVE_FATAL;
    *data = reader->chunk;
    reader->unused = 0;
    return size;
}

static bool fail_to_read(struct tar_reader *reader, struct archive *archive, struct error *err)
{
    if (reader->failure.kind == 0) {
        error_record(&reader->failure, ERROR_INVALID, "not a readable tar archive: %s",
                     archive_error_string(archive) ?: "it is cut short");
    }
    *err = reader->failure;
    return false;
}

static la_ssize_t pull_plain(struct archive *archive, void *context, const void **data)
{
    struct tar_reader *reader = context;
    size_t size = 0;
    if (archive_filter_bytes(archive, 0) > reader->stop) {
        error_record(&reader->failure, ERROR_INVALID,
                     "the archive's headers take more than %s for a member, or %s on average",
                     units_format_size(HEADERS_MOST_BYTES).text,
                     units_format_size(HEADERS_SHARE_BYTES).text);
    } else if (archive_read_data_block(reader->expander, data, &size, &(la_int64_t){0}) < 0) {
        fail_to_read(reader, reader->expander, &(struct error){0});
    }
    return reader->failure.kind == 0 ? (la_ssize_t)size : ARCHIVE_FATAL;
}

/* Left to choose, libarchive would undo one compression inside another, and each multiplies. */
static int filter_for(const char *start)
{
    bool is_skippable_frame = (*start & 0xF0) == 0x50 && memcmp(start + 1, "\x2A\x4D\x18", 3) == 0;
    if (is_skippable_frame || memcmp(start, "\x28\xB5\x2F\xFD", 4) == 0) {
        return ARCHIVE_FILTER_ZSTD;
    }
    return memcmp(start, "\x1F\x8B\x08", 3) == 0 ? ARCHIVE_FILTER_GZIP : ARCHIVE_FILTER_NONE;
}

int64_t tar_reader_memory(const void *start, size_t size)
{
    bool is_zstd = size >= 4 && filter_for(start) == ARCHIVE_FILTER_ZSTD;
    return 4 * CHUNK_BYTES + (is_zstd ? ZSTD_WINDOW_MOST_BYTES : 0);
}

static bool open_archive(struct tar_reader *reader, struct error *err)
{
    struct archive *expander = reader->expander = archive_read_new();
    archive_read_support_format_raw(expander);
    if (!fill_chunk(reader) ||
        archive_read_append_filter(expander, filter_for(reader->chunk)) != ARCHIVE_OK ||
        archive_read_open(expander, reader, NULL, pull_stored, NULL) != ARCHIVE_OK ||
        archive_read_next_header(expander, &(struct archive_entry *){NULL}) != ARCHIVE_OK) {
        return fail_to_read(reader, expander, err);
    }
    reader->stop = INT64_MAX;
    return archive_read_open(reader->archive, reader, NULL, pull_plain, NULL) == ARCHIVE_OK ||
           fail_to_read(reader, reader->archive, err);
}

bool tar_reader_next(struct tar_reader *reader, struct archive_entry **member, struct error *err)
{
    struct archive *archive = reader->archive;
    if (!reader->expander && !open_archive(reader, err)) {
        return false;
    }
    if (reader->is_file && archive_read_data_skip(archive) != ARCHIVE_OK) {
        return fail_to_read(reader, archive, err);
    }
    reader->stop = archive_filter_bytes(archive, 0) + reader->allowance;
    int status = archive_read_next_header(archive, member);
    reader->allowance = MIN(reader->stop - archive_filter_bytes(archive, 0) + HEADERS_SHARE_BYTES,
                            HEADERS_MOST_BYTES);
    reader->stop = INT64_MAX;
    if (status == ARCHIVE_EOF && reader->failure.kind == 0) {
        *member = NULL;
        return true;
    }
    /* A name that is not ASCII gives a warning, and comes through as it is. */
    if (reader->failure.kind != 0 || (status != ARCHIVE_OK && status != ARCHIVE_WARN)) {
        return fail_to_read(reader, archive, err);
    }
    reader->is_file = archive_entry_filetype(*member) == AE_IFREG;
    reader->left = MAX(archive_entry_size(*member), 0);
    return true;
}

static bool read_contents(void *context, void *buffer, size_t size, size_t *got, struct error *err)
{
    struct tar_reader *reader = context;
    *got = (size_t)MIN((int64_t)size, reader->left);
    la_ssize_t count = archive_read_data(reader->archive, buffer, *got);
    if (count < 0) {
        return fail_to_read(reader, reader->archive, err);
    }
    /* libarchive leaves out the hole at the end of a sparse file. */
    memset((char *)buffer + count, 0, *got - (size_t)count);
    reader->left -= (int64_t)*got;
    return true;
}

struct byte_source tar_reader_contents(struct tar_reader *reader)
{
    return (struct byte_source){read_contents, reader};
}

struct tar_writer {
    struct archive *archive; /* only compresses, and gathers small writes */
    struct byte_sink sink;
    int64_t left;         /* of the present member's bytes */
    size_t padding;       /* which is to follow them */
    struct error failure; /* the sink's; of kind 0 for none */
    char chunk[CHUNK_BYTES];
};

static la_ssize_t push(struct archive *archive, void *context, const void *data, size_t size)
{
    (void)archive;
    struct tar_writer *writer = context;
    struct error err;
    if (writer->failure.kind == 0 && !writer->sink.write(writer->sink.context, data, size, &err)) {
        writer->failure = err;
    }
    /* libarchive leaks if it is freed after a failure, so it is never told of one. */
    return (la_ssize_t)size;
}

struct tar_writer *tar_writer_new(struct byte_sink sink, bool as_zstd)
{
    struct tar_writer *writer = g_new0(struct tar_writer, 1);
    writer->sink = sink;
    writer->archive = archive_write_new();
    archive_write_set_format_raw(writer->archive);
    if (as_zstd) {
        archive_write_add_filter_zstd(writer->archive);
    }
    archive_write_set_bytes_per_block(writer->archive, CHUNK_BYTES);
    archive_write_set_bytes_in_last_block(writer->archive, 1);
    archive_write_open(writer->archive, writer, NULL, push, NULL);
    CLEANUP(tar_member_drop) struct archive_entry *whole = archive_entry_new();
    archive_entry_set_filetype(whole, AE_IFREG);
    archive_write_header(writer->archive, whole);
    return writer;
}

void tar_writer_drop(struct tar_writer **writer)
{
    if (*writer) {
        error_record(&(*writer)->failure, ERROR_SYSTEM, "given up");
        archive_write_free((*writer)->archive);
    }
    g_clear_pointer(writer, g_free);
}

static bool check_written(const struct tar_writer *writer, bool is_taken, struct error *err)
{
    if (writer->failure.kind != 0) {
        *err = writer->failure;
        return false;
    }
    return is_taken || error_set(err, ERROR_INVALID, "%s", archive_error_string(writer->archive));
}

static bool emit(struct tar_writer *writer, const void *data, size_t size, struct error *err)
{
    return check_written(writer, size == 0 || archive_write_data(writer->archive, data, size) >= 0,
                         err);
}

static bool end_member(struct tar_writer *writer, size_t empty_blocks, struct error *err)
{
    static const char zeros[3 * TAR_BLOCK_BYTES];
    return writer->left == 0
               ? emit(writer, zeros, writer->padding + empty_blocks * TAR_BLOCK_BYTES, err)
               : error_set(err, ERROR_INVALID, "it is shorter than it was said to be");
}

bool tar_writer_begin(struct tar_writer *writer, struct archive_entry *member, struct error *err)
{
    if (!end_member(writer, 0, err)) {
        return false;
    }
    g_autoptr(GString) header = g_string_new("");
    writer->left = tar_header_write(member, header);
    writer->padding = -(size_t)writer->left % TAR_BLOCK_BYTES;
    return emit(writer, header->str, header->len, err);
}

bool tar_writer_put(struct tar_writer *writer, const void *data, size_t size, struct error *err)
{
    if ((int64_t)size > writer->left) {
        return error_set(err, ERROR_INVALID, "it is longer than it was said to be");
    }
    writer->left -= (int64_t)size;
    return emit(writer, data, size, err);
}

bool tar_writer_add(struct tar_writer *writer, struct archive_entry *member,
                    struct byte_source contents, struct error *err)
{
    if (!tar_writer_begin(writer, member, err)) {
        return false;
    }
    for (size_t got = 1; writer->left > 0;) {
        if (got == 0) {
            return end_member(writer, 0, err);
        }
        size_t wanted = (size_t)MIN(writer->left, CHUNK_BYTES);
        if (!contents.read(contents.context, writer->chunk, wanted, &got, err) ||
            !tar_writer_put(writer, writer->chunk, got, err)) {
            return false;
        }
    }
    return true;
}

bool tar_writer_copy(struct tar_writer *writer, struct archive_entry *member,
                     struct tar_reader *reader, struct error *err)
{
    if (!tar_writer_begin(writer, member, err)) {
        return false;
    }
    while (writer->left > 0) {
        const void *data;
        size_t size;
        if (archive_read_data_block(reader->archive, &data, &size, &(la_int64_t){0}) !=
            ARCHIVE_OK) {
            return fail_to_read(reader, reader->archive, err);
        }
        if (!tar_writer_put(writer, data, size, err)) {
            return false;
        }
    }
    return true;
}

bool tar_writer_finish(struct tar_writer *writer, struct error *err)
{
    return end_member(writer, 2, err) &&
           check_written(writer, archive_write_close(writer->archive) == ARCHIVE_OK, err);
}

void tar_member_drop(struct archive_entry **member)
{
    g_clear_pointer(member, archive_entry_free);
}

char *tar_clean_name(const char *name, struct error *err)
{
    g_auto(GStrv) steps = g_strsplit(name, "/", -1);
    if (g_strv_contains((const char *const *)steps, "..")) {
        error_record(err, ERROR_INVALID, "the archive's member \"%s\" leads out of it", name);
        return NULL;
    }
    GString *path = g_string_new("");
    for (char **step = steps; *step; step++) {
        if (**step && !g_str_equal(*step, ".")) {
            g_string_append(g_string_append(path, path->len > 0 ? "/" : ""), *step);
        }
    }
    return g_string_free(path, false);
}
