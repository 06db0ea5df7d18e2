#include "state/objects.h"

#include <inttypes.h>
#include <string.h>
#include <zstd.h>

/* Logs are written far more often than they are read. */
#define LOG_COMPRESSION_LEVEL 1

/* An upload up to this size is held until its digest is known, and needs no link. */
#define UPLOAD_HELD_BYTES MIB

struct blob_store *objects_open(const struct settings *settings, struct error *err)
{
    const struct s3_settings *s3 = &settings->s3;
    if (!settings_require(s3->endpoint, "s3.endpoint", err) ||
        !settings_require(s3->credentials_file ?: s3->access_key, "s3.access_key", err) ||
        !settings_require(s3->credentials_file ?: s3->secret_key, "s3.secret_key", err)) {
        return NULL;
    }
    return blob_store_new_s3(&(struct s3_options){s3->endpoint, s3->region, s3->bucket,
                                                  s3->access_key, s3->secret_key, s3->session_token,
                                                  s3->credentials, s3->profile,
                                                  s3->style == S3_STYLE_HOST, s3->pem.ca},
                             err);
}

static char *attempt_key(struct attempt attempt, const char *file)
{
    return g_strjoin("/", "v1/projects", attempt.project, "jobs", attempt.id, attempt.token, file,
                     NULL);
}

char *outputs_key(struct attempt attempt)
{
    return attempt_key(attempt, "outputs.tar");
}

char *layer_key(const char *digest)
{
    return g_strdup_printf("v1/layers/%s.tar.zst", digest);
}

char *template_key(const char *name)
{
    return g_strconcat("v1/templates/", name, NULL);
}

char *paused_key(const char *project, const char *queue)
{
    return g_strdup_printf("v1/projects/%s/paused/%s", project, queue);
}

static char *log_segment_key(struct attempt attempt, enum log_stream stream, int64_t number)
{
    g_autofree char *file = g_strdup_printf("%s.%" PRId64 ".zst", log_stream_names[stream], number);
    return attempt_key(attempt, file);
}

bool log_segment_put(struct blob_store *store, struct attempt attempt, enum log_stream stream,
                     int64_t number, GBytes *bytes, struct error *err)
{
    size_t room = ZSTD_compressBound(g_bytes_get_size(bytes));
    g_autofree void *packed = g_malloc(room);
    size_t size = ZSTD_compress(packed, room, g_bytes_get_data(bytes, NULL),
                                g_bytes_get_size(bytes), LOG_COMPRESSION_LEVEL);
    if (ZSTD_isError(size)) {
        return error_set(err, ERROR_SYSTEM, "compress a log: %s", ZSTD_getErrorName(size));
    }
    g_autofree char *key = log_segment_key(attempt, stream, number);
    return blob_put(store, key, packed, size, err);
}

GBytes *log_segment_get(struct blob_store *store, struct attempt attempt, enum log_stream stream,
                        int64_t number, struct error *err)
{
    g_autofree char *key = log_segment_key(attempt, stream, number);
    g_autoptr(GBytes) packed = blob_get(store, key, ZSTD_compressBound(LOG_SEGMENT_BYTES), err);
    if (!packed) {
        return NULL;
    }
    g_autofree void *data = g_malloc(LOG_SEGMENT_BYTES);
    size_t size = ZSTD_decompress(data, LOG_SEGMENT_BYTES, g_bytes_get_data(packed, NULL),
                                  g_bytes_get_size(packed));
    if (ZSTD_isError(size)) {
        error_record(err, ERROR_SYSTEM, "%s is damaged: %s", key, ZSTD_getErrorName(size));
        return NULL;
    }
    return g_bytes_new_take(g_steal_pointer(&data), size);
}

struct upload {
    struct blob_store *store;
    const char *project;
    struct id name;
    struct hasher *hasher;
    GByteArray *held;
    struct blob_writer *writer; /* once there is too much to hold */
};

static char *blob_key(const char *project, const char *hex, const char *suffix)
{
    return g_strdup_printf("v1/projects/%s/blobs/%s%s", project, hex, suffix);
}

static char *upload_key(const char *project, const char *name)
{
    return g_strdup_printf("v1/projects/%s/uploads/%s", project, name);
}

struct upload *upload_new(struct blob_store *store, const char *project)
{
    struct upload *upload = g_new(struct upload, 1);
    *upload = (struct upload){store, project, id_new(), hasher_new(), g_byte_array_new(), NULL};
    return upload;
}

bool upload_write(struct upload *upload, GBytes *bytes, struct error *err)
{
    size_t size = 0;
    const void *data = g_bytes_get_data(bytes, &size);
    hasher_add(upload->hasher, data, size);
    if (!upload->writer && upload->held->len + size <= UPLOAD_HELD_BYTES) {
        g_byte_array_append(upload->held, data, (guint)size);
        return true;
    }
    if (!upload->writer) {
        g_autofree char *key = upload_key(upload->project, upload->name.text);
        upload->writer = blob_writer_new(upload->store, key, err);
        if (!upload->writer ||
            !blob_writer_write(upload->writer, upload->held->data, upload->held->len, err)) {
            return false;
        }
    }
    return blob_writer_write(upload->writer, data, size, err);
}

bool upload_commit(struct upload *upload, struct digest_hex *digest, struct error *err)
{
    *digest = digest_to_hex(hasher_finish(upload->hasher));
    g_autofree char *key = blob_key(upload->project, digest->text, upload->writer ? ".link" : "");
    if (!upload->writer) {
        return blob_put(upload->store, key, upload->held->data, upload->held->len, err);
    }
    bool is_known = blob_stat(upload->store, key, &(int64_t){0}, err);
    return is_known || (err->kind == ERROR_NOT_FOUND && blob_writer_commit(upload->writer, err) &&
                        blob_put(upload->store, key, upload->name.text, ID_LENGTH, err));
}

void upload_free(struct upload *upload)
{
    blob_writer_free(upload->writer);
    g_byte_array_unref(upload->held);
    hasher_free(upload->hasher);
    g_free(upload);
}

struct blob_reader *upload_open(struct blob_store *store, const char *project, const char *name,
                                int64_t offset, struct error *err)
{
    const char *hex = name + strlen("sha256:");
    g_autofree char *key = blob_key(project, hex, "");
    struct blob_reader *reader = blob_reader_new(store, key, offset, BLOB_TO_END, err);
    if (reader || err->kind != ERROR_NOT_FOUND) {
        return reader;
    }
    g_autofree char *link_key = blob_key(project, hex, ".link");
    g_autoptr(GBytes) link = blob_get(store, link_key, ID_LENGTH, err);
    if (!link) {
        if (err->kind == ERROR_NOT_FOUND) {
            error_record(err, ERROR_NOT_FOUND, "there is no blob %s", name);
        }
        return NULL;
    }
    g_autofree char *target = g_strndup(g_bytes_get_data(link, NULL), g_bytes_get_size(link));
    g_autofree char *target_key = upload_key(project, target);
    return blob_reader_new(store, target_key, offset, BLOB_TO_END, err);
}
