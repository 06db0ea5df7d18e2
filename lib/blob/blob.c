#include "lib/blob/blob.h"

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/blob/backend.h"

#define LONGEST_KEY 1024 /* S3's limit */

static bool check_key(const char *key, struct error *err)
{
    g_autofree char *steps = g_strconcat("/", key, "/", NULL);
    if (strstr(steps, "//") || strstr(steps, "/./") || strstr(steps, "/../")) {
        return error_set(err, ERROR_INVALID, "a key has no empty, \".\" or \"..\" step");
    }
    return strlen(key) <= LONGEST_KEY ||
           error_set(err, ERROR_INVALID, "a key has %d bytes at most", LONGEST_KEY);
}

bool blob_store_prepare(struct blob_store *store, struct error *err)
{
    return store->backend->prepare(store, err) || error_wrap(err, "prepare the object store");
}

void blob_store_interrupt(struct blob_store *store)
{
    store->is_interrupted = true;
}

void blob_store_free(struct blob_store *store)
{
    if (store) {
        store->backend->free(store);
    }
}

bool blob_put(struct blob_store *store, const char *key, const void *data, size_t size,
              struct error *err)
{
    CLEANUP(blob_writer_drop) struct blob_writer *writer = blob_writer_new(store, key, err);
    return writer && blob_writer_write(writer, data, size, err) && blob_writer_commit(writer, err);
}

GBytes *blob_get(struct blob_store *store, const char *key, size_t limit, struct error *err)
{
    CLEANUP(blob_reader_drop)
    struct blob_reader *reader = blob_reader_new(store, key, 0, BLOB_TO_END, err);
    if (!reader) {
        return NULL;
    }
    size_t size = (size_t)reader->size;
    if (size > limit) {
        error_record(err, ERROR_TOO_LARGE, "read %s: it is larger than %s", key,
                     units_format_size((int64_t)limit).text);
        return NULL;
    }
    g_autofree char *data = g_malloc(size + 1);
    if (!blob_reader_read(reader, data, size, &size, err)) {
        return NULL;
    }
    data[size] = '\0';
    return g_bytes_new_take(g_steal_pointer(&data), size);
}

bool blob_stat(struct blob_store *store, const char *key, int64_t *size, struct error *err)
{
    return (check_key(key, err) && store->backend->stat(store, key, size, err)) ||
           error_wrap(err, "look up %s", key);
}

bool blob_delete(struct blob_store *store, const char *key, struct error *err)
{
    return (check_key(key, err) && store->backend->remove(store, key, err)) ||
           error_wrap(err, "delete %s", key);
}

bool blob_list(struct blob_store *store, const char *folder, blob_visit *visit, void *context,
               struct error *err)
{
    return (check_key(folder, err) && store->backend->list(store, folder, visit, context, err)) ||
           error_wrap(err, "list %s", folder);
}

bool blob_discard_drafts(struct blob_store *store, const struct blob_drafts *drafts,
                         struct error *err)
{
    return store->backend->discard_drafts(store, drafts, err) ||
           error_wrap(err, "discard unfinished uploads");
}

struct blob_reader *blob_reader_new(struct blob_store *store, const char *key, int64_t offset,
                                    int64_t length, struct error *err)
{
    g_assert(offset >= 0 && length >= BLOB_TO_END);
    if (!check_key(key, err)) {
        error_record_context(err, "read %s", key);
        return NULL;
    }
    CLEANUP(blob_reader_drop) struct blob_reader *reader = g_malloc0(store->backend->reader_bytes);
    *reader = (struct blob_reader){
        .store = store,
        .key = g_strdup(key),
        .position = offset,
        .end = length == BLOB_TO_END ? INT64_MAX : offset + MIN(length, INT64_MAX - offset),
    };
    if (!store->backend->reader_open(reader, err)) {
        error_record_context(err, "read %s", key);
        return NULL;
    }
    reader->end = MIN(reader->end, reader->size);
    return g_steal_pointer(&reader);
}

int64_t blob_reader_size(const struct blob_reader *reader)
{
    return reader->size;
}

bool blob_reader_read(struct blob_reader *reader, void *buffer, size_t size, size_t *got,
                      struct error *err)
{
    for (*got = 0; *got < size && reader->position < reader->end;) {
        size_t count = MIN(size - *got, (size_t)(reader->end - reader->position));
        if (!reader->store->backend->read(reader, (char *)buffer + *got, count, &count, err)) {
            return error_wrap(err, "read %s", reader->key);
        }
        *got += count;
        reader->position += (int64_t)count;
    }
    return true;
}

void blob_reader_free(struct blob_reader *reader)
{
    if (reader) {
        reader->store->backend->reader_clear(reader);
        g_free(reader->key);
        g_free(reader);
    }
}

struct blob_writer *blob_writer_new(struct blob_store *store, const char *key, struct error *err)
{
    if (!check_key(key, err)) {
        error_record_context(err, "write %s", key);
        return NULL;
    }
    CLEANUP(blob_writer_drop) struct blob_writer *writer = g_malloc0(store->backend->writer_bytes);
    *writer = (struct blob_writer){.store = store,
                                   .key = g_strdup(key),
                                   .deadline_ms = clock_boot_ms() + BLOB_WRITER_LIFETIME_MS};
    if (!store->backend->writer_open(writer, err)) {
        error_record_context(err, "write %s", key);
        return NULL;
    }
    return g_steal_pointer(&writer);
}

static bool check_age(const struct blob_writer *writer, struct error *err)
{
    return clock_boot_ms() < writer->deadline_ms ||
           error_set(err, ERROR_UNAVAILABLE, "it has taken more than a day");
}

bool blob_writer_write(struct blob_writer *writer, const void *data, size_t size, struct error *err)
{
    g_assert(!writer->spent);
    writer->spent =
        !check_age(writer, err) || !writer->store->backend->write(writer, data, size, err);
    return !writer->spent || error_wrap(err, "write %s", writer->key);
}

bool blob_writer_commit(struct blob_writer *writer, struct error *err)
{
    g_assert(!writer->spent);
    writer->spent = true;
    return (check_age(writer, err) && writer->store->backend->commit(writer, err)) ||
           error_wrap(err, "write %s", writer->key);
}

void blob_writer_free(struct blob_writer *writer)
{
    if (writer) {
        writer->store->backend->writer_clear(writer);
        g_free(writer->key);
        g_free(writer);
    }
}

void blob_store_drop(struct blob_store **store)
{
    blob_store_free(g_steal_pointer(store));
}

void blob_reader_drop(struct blob_reader **reader)
{
    blob_reader_free(g_steal_pointer(reader));
}

void blob_writer_drop(struct blob_writer **writer)
{
    blob_writer_free(g_steal_pointer(writer));
}

bool blob_copy(struct blob_store *store, const char *from, const char *to, struct error *err)
{
    CLEANUP(blob_reader_drop)
    struct blob_reader *reader = blob_reader_new(store, from, 0, BLOB_TO_END, err);
    CLEANUP(blob_writer_drop)
    struct blob_writer *writer = reader ? blob_writer_new(store, to, err) : NULL;
    g_autofree void *buffer = g_malloc(MIB);
    for (size_t got = MIB; got == MIB;) {
        if (!writer || !blob_reader_read(reader, buffer, MIB, &got, err) ||
            !blob_writer_write(writer, buffer, got, err)) {
            return false;
        }
    }
    return blob_writer_commit(writer, err);
}
