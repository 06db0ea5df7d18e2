/*
 * Commands' output, kept in memory for whoever reads it later or slowly. A sandbox's transcripts
 * share a spool, which drops its oldest bytes to stay within its limit. When all of a worker's
 * spools together hold too much, the fullest does so.
 */
#pragma once

#include "lib/link/stream.h"

/* All zeroes is an empty one. */
struct spools {
    GQueue all;
    size_t bytes;
};

struct spool;

struct spool *spool_new(struct spools *spools, size_t most_bytes);

/* Clear its transcripts first. */
void spool_free(struct spool *spool);

/* Drops what is past the limits. Nothing else drops bytes, so readers can go first. */
void spool_trim(struct spool *spool);

/* Start with {.spool}. It must not move. Offsets count both kinds of bytes. */
struct transcript {
    struct spool *spool;
    int64_t start, end; /* of what is kept */
    GQueue passages;
};

void transcript_clear(struct transcript *transcript);
void transcript_add(struct transcript *transcript, enum piece_kind kind, const void *data,
                    size_t size);

/* A reader's place. Start with {.offset}. */
struct place {
    int64_t offset;
    const struct passage *passage; /* private: where to look from, unless it has been dropped */
    int64_t passage_offset;
};

/* Borrowed until the transcript next changes. */
struct excerpt {
    enum piece_kind kind;
    const uint8_t *data; /* NULL for bytes that are no longer kept */
    size_t size;
};

/* The next bytes of one kind, for a place that is short of the end; and moves that past them. */
struct excerpt transcript_read(const struct transcript *transcript, struct place *place);
