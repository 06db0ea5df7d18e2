/* Tar archives as streams, on libarchive. Everything here blocks for as long as its ends do. */
#pragma once

#include <archive_entry.h>
#include <stdint.h>

#include "lib/base/error.h"

/* `read` fills the buffer: *got is less than `size` only at the end. */
struct byte_source {
    bool (*read)(void *context, void *buffer, size_t size, size_t *got, struct error *err);
    void *context;
};

struct byte_sink {
    bool (*write)(void *context, const void *data, size_t size, struct error *err);
    void *context;
};

/* These borrow the descriptor, and the pointer to it. */
struct byte_source byte_source_of(const int *fd);
struct byte_sink byte_sink_of(const int *fd);

/* Reads an archive that is plain, or compressed once with gzip or zstd. */
struct tar_reader;

struct tar_reader *tar_reader_new(struct byte_source source);

/* About how much a reader may hold, apart from headers, for an archive that starts so. */
int64_t tar_reader_memory(const void *start, size_t size);

/* For CLEANUP(): frees *reader. */
void tar_reader_drop(struct tar_reader **reader);

/*
 * *member, which lasts until the next call, is NULL at the end. Fails with the source's own error,
 * or else with ERROR_INVALID.
 */
bool tar_reader_next(struct tar_reader *reader, struct archive_entry **member, struct error *err);

/* The bytes of the present member. */
struct byte_source tar_reader_contents(struct tar_reader *reader);

/* Writes the pax format, in which names are any bytes and members have extended attributes. */
struct tar_writer;

struct tar_writer *tar_writer_new(struct byte_sink sink, bool as_zstd);

/* For CLEANUP(): frees *writer. An archive that was not finished is left cut short. */
void tar_writer_drop(struct tar_writer **writer);

/* Takes as many bytes from `contents` as the member's size says. Fails if there are fewer. */
bool tar_writer_add(struct tar_writer *writer, struct archive_entry *member,
                    struct byte_source contents, struct error *err);

/* The same with the reader's present member, whose holes `member` must list too. */
bool tar_writer_copy(struct tar_writer *writer, struct archive_entry *member,
                     struct tar_reader *reader, struct error *err);

/* The same in steps, for a caller that is given the bytes. Too many or too few fail. */
bool tar_writer_begin(struct tar_writer *writer, struct archive_entry *member, struct error *err);
bool tar_writer_put(struct tar_writer *writer, const void *data, size_t size, struct error *err);

bool tar_writer_finish(struct tar_writer *writer, struct error *err);

/* For CLEANUP(): frees *member. */
void tar_member_drop(struct archive_entry **member);

/* "./a//b/" as "a/b", to be freed; the top is "". NULL for a name with a ".." step. */
char *tar_clean_name(const char *name, struct error *err);
