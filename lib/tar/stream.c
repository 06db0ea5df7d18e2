#include "lib/tar/stream.h"

#include <archive.h>
#include <glib.h>
#include <string.h>

#include "lib/base/fd.h"
#include "lib/base/units.h"

#define CHUNK_BYTES (128 * KIB)
/* What an archive may hold besides its files: so much in all, and so much more for each member. */
#define SPARE_BYTES (16 * MIB)
#define MEMBER_BYTES (8 * KIB)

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
    struct archive *archive;
    struct byte_source source;
    bool is_open;
    int64_t left;         /* of the present member's bytes */
    int64_t accounted;    /* how far the members so far explain the decompressed stream */
    struct error failure; /* the source's; of kind 0 for none */
    size_t unread;        /* of the chunk, which libarchive has not had yet */
    char chunk[CHUNK_BYTES];
};

struct tar_reader *tar_reader_new(struct byte_source source)
{
    struct tar_reader *reader = g_new0(struct tar_reader, 1);
    reader->source = source;
    reader->archive = archive_read_new();
    archive_read_support_format_tar(reader->archive);
    reader->accounted = SPARE_BYTES;
    return reader;
}

void tar_reader_drop(struct tar_reader **reader)
{
    if (*reader) {
        archive_read_free((*reader)->archive);
    }
    g_clear_pointer(reader, g_free);
}

/* Headers take no room on any disk, and a few compressed bytes make gigabytes of them. */
static bool is_accounted_for(struct tar_reader *reader)
{
    return !reader->is_open || archive_filter_bytes(reader->archive, 0) <= reader->accounted ||
           error_set(&reader->failure, ERROR_INVALID,
                     "the archive's headers take more than %s for each member",
                     units_format_size(MEMBER_BYTES).text);
}

static bool refill(struct tar_reader *reader)
{
    struct error err;
    if (!reader->source.read(reader->source.context, reader->chunk, CHUNK_BYTES, &reader->unread,
                             &err)) {
        reader->failure = err;
        return false;
    }
    return true;
}

static la_ssize_t pull(struct archive *archive, void *context, const void **data)
{
    (void)archive;
    struct tar_reader *reader = context;
    if (!is_accounted_for(reader) || (reader->unread == 0 && !refill(reader))) {
        return ARCHIVE_FATAL;
    }
    la_ssize_t size = (la_ssize_t)reader->unread;
    reader->unread = 0;
    *data = reader->chunk;
    return size;
}

/*
 * Left to choose, libarchive undoes up to 25 compressions within each other. A kilobyte of those
 * keeps a thread busy for ever, with no call to the source that could stop it.
 */
static bool open_archive(struct tar_reader *reader)
{
    if (!refill(reader)) {
        return false;
    }
    uint32_t magic;
    memcpy(&magic, reader->chunk, sizeof magic);
    magic = GUINT32_FROM_LE(magic);
    if ((magic & 0xffff) == 0x8b1f) {
        archive_read_append_filter(reader->archive, ARCHIVE_FILTER_GZIP);
    } else if (magic == 0xfd2fb528 || magic >> 4 == 0x184d2a5) { /* a frame, or one to skip */
        archive_read_append_filter(reader->archive, ARCHIVE_FILTER_ZSTD);
    }
    reader->is_open = archive_read_open(reader->archive, reader, NULL, pull, NULL) == ARCHIVE_OK;
    return reader->is_open;
}

static bool fail_to_read(const struct tar_reader *reader, struct error *err)
{
    if (reader->failure.kind != 0) {
        *err = reader->failure;
        return false;
    }
    return error_set(err, ERROR_INVALID, "not a readable tar archive: %s",
                     archive_error_string(reader->archive) ?: "it is cut short");
}

bool tar_reader_next(struct tar_reader *reader, struct archive_entry **member, struct error *err)
{
    if (!reader->is_open && !open_archive(reader)) {
        return fail_to_read(reader, err);
    }
    int status = archive_read_next_header(reader->archive, member);
    if (status == ARCHIVE_EOF && reader->failure.kind == 0) {
        *member = NULL;
        return true;
    }
    /* A name that is not ASCII gives a warning, and comes through as it is. */
    if ((status != ARCHIVE_OK && status != ARCHIVE_WARN) || !is_accounted_for(reader)) {
        return fail_to_read(reader, err);
    }
    reader->left = MAX(archive_entry_size(*member), 0);
    int64_t contents = archive_entry_filetype(*member) == AE_IFREG ? reader->left : 0;
    reader->accounted += MIN(contents, INT64_MAX / 2 - reader->accounted) + MEMBER_BYTES;
    return true;
}

static bool read_contents(void *context, void *buffer, size_t size, size_t *got, struct error *err)
{
    struct tar_reader *reader = context;
    *got = (size_t)MIN((int64_t)size, reader->left);
    la_ssize_t count = archive_read_data(reader->archive, buffer, *got);
    if (count < 0) {
        return fail_to_read(reader, err);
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
    struct archive *archive;
    struct byte_sink sink;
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
    archive_write_set_format_pax_restricted(writer->archive);
    archive_write_set_options(writer->archive, "xattrheader=SCHILY");
    if (as_zstd) {
        archive_write_add_filter_zstd(writer->archive);
    }
    archive_write_set_bytes_per_block(writer->archive, CHUNK_BYTES);
    archive_write_set_bytes_in_last_block(writer->archive, 1);
    archive_write_open(writer->archive, writer, NULL, push, NULL);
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

bool tar_writer_add(struct tar_writer *writer, struct archive_entry *member,
                    struct byte_source contents, struct error *err)
{
    struct archive *archive = writer->archive;
    int64_t left = archive_entry_size(member);
    if (!check_written(writer, archive_write_header(archive, member) >= ARCHIVE_WARN, err)) {
        return false;
    }
    for (size_t got = 0; left > 0; left -= (int64_t)got) {
        size_t wanted = (size_t)MIN(left, CHUNK_BYTES);
        if (!contents.read(contents.context, writer->chunk, wanted, &got, err) ||
            !check_written(writer, archive_write_data(archive, writer->chunk, got) >= 0, err)) {
            return false;
        }
        if (got == 0) {
            return error_set(err, ERROR_INVALID, "it is shorter than it was said to be");
        }
    }
    return true;
}

bool tar_writer_finish(struct tar_writer *writer, struct error *err)
{
    return check_written(writer, archive_write_close(writer->archive) == ARCHIVE_OK, err);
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
