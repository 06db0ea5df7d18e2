/* What each kind of store provides. blob.c checks keys, adds context and builds the rest on it. */
#pragma once

#include <stdatomic.h>

#include "lib/blob/listing.h"

/* A backend's own objects start with these. */
struct blob_store {
    const struct blob_backend *backend;
    atomic_bool is_interrupted;
};

struct blob_reader {
    struct blob_store *store;
    char *key;
    int64_t size;     /* of the object */
    int64_t position; /* of the next byte to read */
    int64_t end;      /* of the range, which is within the object once the reader is open */
};

struct blob_writer {
    struct blob_store *store;
    char *key;
    int64_t deadline_ms; /* on clock_boot_ms() */
    bool spent;          /* by a failure or a commit */
};

/* Readers and writers come zeroed, and are cleared even if opening them failed. */
struct blob_backend {
    bool (*prepare)(struct blob_store *store, struct error *err);
    bool (*stat)(struct blob_store *store, const char *key, int64_t *size, struct error *err);
    bool (*remove)(struct blob_store *store, const char *key, struct error *err);
    bool (*list)(struct blob_store *store, const char *folder, blob_visit *visit, void *context,
                 struct error *err);
    bool (*discard_drafts)(struct blob_store *store, const struct blob_drafts *drafts,
                           struct error *err);
    void (*free)(struct blob_store *store);

    size_t reader_bytes;
    /* Sets the reader's size. */
    bool (*reader_open)(struct blob_reader *reader, struct error *err);
    /* Gets at least one of `size` bytes, all of which are within the range. */
    bool (*read)(struct blob_reader *reader, void *buffer, size_t size, size_t *got,
                 struct error *err);
    void (*reader_clear)(struct blob_reader *reader);

    size_t writer_bytes;
    bool (*writer_open)(struct blob_writer *writer, struct error *err);
    bool (*write)(struct blob_writer *writer, const void *data, size_t size, struct error *err);
    bool (*commit)(struct blob_writer *writer, struct error *err);
    void (*writer_clear)(struct blob_writer *writer);
};
