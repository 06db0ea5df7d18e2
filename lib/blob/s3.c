#include <inttypes.h>

#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/blob/s3_call.h"
#include "lib/blob/s3_listing.h"
#include "lib/http/media_type.h"

#define DEFAULT_REGION "us-east-1"

#define MAX_PARTS 10000
#define FIRST_PART_BYTES (8 * MIB)
#define SMALL_PARTS 4000
#define PARTS_PER_DOUBLING 1000
#define ABORT_MS (3 * SECOND_MS)

struct s3_reader {
    struct blob_reader base;
    struct s3_reply reply;
    char *etag; /* so that a resumed read cannot join two versions of an object */
};

struct s3_writer {
    struct blob_writer base;
    GByteArray *part;
    char *upload_id; /* NULL unless a multipart upload is under way */
    int parts_sent;
    GString *manifest;
};

static struct s3 *s3_of(struct blob_store *store)
{
    return (struct s3 *)store;
}

/* Reading. */

static bool parse_size(const char *text, int64_t *size)
{
    return text && g_ascii_string_to_signed(text, 10, 0, INT64_MAX, size, NULL);
}

/* The size of the whole object, from a reply that must start at `offset`. */
static bool read_size(const struct s3_reply *reply, int64_t offset, int64_t *size,
                      struct error *err)
{
    const char *range = http_client_header(reply->client, "Content-Range");
    const char *slash = range ? strchr(range, '/') : NULL;
    g_autofree char *start = g_strdup_printf("bytes %" PRId64 "-", offset);
    bool sound = slash ? g_str_has_prefix(range, start) && parse_size(slash + 1, size)
                       : parse_size(http_client_header(reply->client, "Content-Length"), size) &&
                             (offset == 0 || *size == 0);
    return sound || error_set(err, ERROR_SYSTEM, "S3 did not send the range that was asked for");
}

/* A GET of one byte, since the 404 of a HEAD does not say whether the key or the bucket is gone. */
static bool s3_stat(struct blob_store *store, const char *key, int64_t *size, struct error *err)
{
    const struct sigv4_pair headers[] = {{"range", "bytes=0-0"}, {0}};
    struct s3_call call = {s3_of(store), "GET", key, .headers = headers};
    AUTO_REPLY struct s3_reply reply = {0};
    if (!s3_call(&call, &reply, err)) {
        *size = 0;
        return reply.status == 416;
    }
    /* Read only to keep the connection. */
    g_bytes_unref(http_client_read_all(reply.client, 1, &(struct error){0}));
    return read_size(&reply, 0, size, err);
}

static bool request_rest(struct s3_reader *reader, struct error *err)
{
    struct blob_reader *base = &reader->base;
    g_autofree char *range =
        base->end == INT64_MAX
            ? g_strdup_printf("bytes=%" PRId64 "-", base->position)
            : g_strdup_printf("bytes=%" PRId64 "-%" PRId64, base->position, base->end - 1);
    const struct sigv4_pair headers[] = {
        {"range", range}, {reader->etag ? "if-match" : NULL, reader->etag}, {0}};
    struct s3_call call = {s3_of(base->store), "GET", base->key, .headers = headers};
    if (s3_call(&call, &reader->reply, err)) {
        return read_size(&reader->reply, base->position, &base->size, err);
    }
    if (reader->reply.status == 412) {
        error_record(err, ERROR_UNAVAILABLE, "it was replaced while it was being read");
    }
    return false;
}

static bool reader_open(struct blob_reader *base, struct error *err)
{
    struct s3_reader *reader = (struct s3_reader *)base;
    if (base->position < base->end) {
        if (request_rest(reader, err)) {
            reader->etag = g_strdup(http_client_header(reader->reply.client, "ETag"));
            return true;
        }
        if (reader->reply.status != 416) {
            return false;
        }
        s3_reply_clear(&reader->reply);
    }
    /* HTTP has no way to ask for no bytes, or for those past the end. */
    base->end = base->position;
    return s3_stat(base->store, base->key, &base->size, err);
}

static bool receive(struct s3_reader *reader, void *buffer, size_t size, size_t *got,
                    struct error *err)
{
    return http_client_read(reader->reply.client, buffer, size, got, err) &&
           (*got > 0 || error_set(err, ERROR_UNAVAILABLE, "S3 sent less than it announced"));
}

static bool reader_read(struct blob_reader *base, void *buffer, size_t size, size_t *got,
                        struct error *err)
{
    struct s3_reader *reader = (struct s3_reader *)base;
    for (int failures = 1; !receive(reader, buffer, size, got, err); failures++) {
        if (!s3_should_retry(failures, err) || !request_rest(reader, err)) {
            /* Whatever came in its place must not be taken for the object by a later read. */
            http_client_stop(reader->reply.client);
            return false;
        }
    }
    return true;
}

static void reader_clear(struct blob_reader *base)
{
    struct s3_reader *reader = (struct s3_reader *)base;
    s3_reply_clear(&reader->reply);
    g_free(reader->etag);
}

/* Writing. */

static bool writer_open(struct blob_writer *base, struct error *err)
{
    (void)err;
    struct s3_writer *writer = (struct s3_writer *)base;
    writer->part = g_byte_array_new();
    writer->manifest = g_string_new("<CompleteMultipartUpload>");
    return true;
}

/* Parts are small to bound memory, and grow late so that S3's 10,000 can hold a terabyte. */
static size_t part_capacity(const struct s3_writer *writer)
{
    int late = writer->parts_sent - SMALL_PARTS;
    return (size_t)FIRST_PART_BYTES << (late < 0 ? 0 : 1 + late / PARTS_PER_DOUBLING);
}

static struct s3_call writer_call(const struct s3_writer *writer, const char *method,
                                  const struct sigv4_pair *query, const void *body, size_t size)
{
    return (struct s3_call){
        s3_of(writer->base.store), method, writer->base.key, .query = query, .body = body,
        .body_size = size};
}

/* For the request that makes the object. Only a project's bucket may be read by browsers. */
static struct sigv4_pair type_header(const struct s3_writer *writer)
{
    return (struct sigv4_pair){s3_of(writer->base.store)->egress ? "content-type" : NULL,
                               media_type_of(writer->base.key)};
}

static bool begin_upload(struct s3_writer *writer, struct error *err)
{
    const struct sigv4_pair query[] = {{"uploads", ""}, {0}};
    struct s3_call call = writer_call(writer, "POST", query, NULL, 0);
    call.headers = (const struct sigv4_pair[]){type_header(writer), {0}};
    AUTO_REPLY struct s3_reply reply = {0};
    if (!s3_call(&call, &reply, err)) {
        return false;
    }
    writer->upload_id = s3_reply_text(&reply, "UploadId");
    return writer->upload_id || error_set(err, ERROR_SYSTEM, "S3 gave the upload no id");
}

static bool send_part(struct s3_writer *writer, struct error *err)
{
    if (writer->parts_sent == MAX_PARTS) {
        return error_set(err, ERROR_TOO_LARGE, "it needs more than %d parts", MAX_PARTS);
    }
    if (!writer->upload_id && !begin_upload(writer, err)) {
        return false;
    }
    g_autofree char *number = g_strdup_printf("%d", ++writer->parts_sent);
    const struct sigv4_pair query[] = {
        {"partNumber", number}, {"uploadId", writer->upload_id}, {0}};
    struct s3_call call = writer_call(writer, "PUT", query, writer->part->data, writer->part->len);
    AUTO_REPLY struct s3_reply reply = {0};
    if (!s3_call(&call, &reply, err)) {
        return error_wrap(err, "part %s", number);
    }
    const char *etag = http_client_header(reply.client, "ETag");
    if (!etag) {
        return error_set(err, ERROR_SYSTEM, "S3 gave part %s no ETag", number);
    }
    g_autofree char *entry = g_markup_printf_escaped(
        "<Part><PartNumber>%s</PartNumber><ETag>%s</ETag></Part>", number, etag);
    g_string_append(writer->manifest, entry);
    g_byte_array_set_size(writer->part, 0);
    return true;
}

static bool complete_upload(struct s3_writer *writer, struct error *err)
{
    GString *manifest = g_string_append(writer->manifest, "</CompleteMultipartUpload>");
    const struct sigv4_pair query[] = {{"uploadId", writer->upload_id}, {0}};
    struct s3_call call = writer_call(writer, "POST", query, manifest->str, manifest->len);
    AUTO_REPLY struct s3_reply reply = {0};
    if (!s3_call(&call, &reply, err)) {
        return false;
    }
    g_autofree char *etag = s3_reply_text(&reply, "ETag");
    if (!etag) {
        return error_set(err, ERROR_UNAVAILABLE, "S3 did not confirm the upload");
    }
    g_clear_pointer(&writer->upload_id, g_free);
    return true;
}

static bool writer_write(struct blob_writer *base, const void *data, size_t size, struct error *err)
{
    struct s3_writer *writer = (struct s3_writer *)base;
    for (size_t done = 0; done < size;) {
        /* A full part waits for one more byte, so that the last part is never empty. */
        if (writer->part->len == part_capacity(writer) && !send_part(writer, err)) {
            return false;
        }
        size_t count = MIN(size - done, part_capacity(writer) - writer->part->len);
        g_byte_array_append(writer->part, (const guint8 *)data + done, (guint)count);
        done += count;
    }
    return true;
}

static bool writer_commit(struct blob_writer *base, struct error *err)
{
    struct s3_writer *writer = (struct s3_writer *)base;
    if (writer->upload_id) {
        return send_part(writer, err) && complete_upload(writer, err);
    }
    struct s3_call call = writer_call(writer, "PUT", NULL, writer->part->data, writer->part->len);
    call.headers = (const struct sigv4_pair[]){type_header(writer), {0}};
    AUTO_REPLY struct s3_reply reply = {0};
    return s3_call(&call, &reply, err);
}

/* S3 keeps, and charges for, the parts of an upload until it is aborted. */
static void abort_upload(const struct s3_writer *writer)
{
    const struct sigv4_pair query[] = {{"uploadId", writer->upload_id}, {0}};
    struct s3_call call = writer_call(writer, "DELETE", query, NULL, 0);
    /* It changes no object, so it may be sent after all else was called off. */
    const _Atomic int64_t until_ms = clock_boot_ms() + ABORT_MS;
    struct http_egress egress = call.s3->egress ? *call.s3->egress : (struct http_egress){0};
    egress.until_ms = &until_ms;
    egress.due_ms = NULL;
    call.egress = call.s3->egress ? &egress : NULL;
    AUTO_REPLY struct s3_reply reply = {0};
    s3_call(&call, &reply, &(struct error){0});
}

static void writer_clear(struct blob_writer *base)
{
    struct s3_writer *writer = (struct s3_writer *)base;
    if (writer->upload_id) {
        abort_upload(writer);
    }
    g_free(writer->upload_id);
    g_byte_array_unref(writer->part);
    g_string_free(writer->manifest, TRUE);
}

/* The store. */

static bool s3_delete(struct blob_store *store, const char *key, struct error *err)
{
    struct s3_call call = {s3_of(store), "DELETE", .key = key};
    AUTO_REPLY struct s3_reply reply = {0};
    return s3_call(&call, &reply, err) || err->kind == ERROR_NOT_FOUND;
}

static bool make_bucket(struct s3 *s3, struct error *err)
{
    g_autofree char *place =
        g_markup_printf_escaped("<CreateBucketConfiguration><LocationConstraint>%s"
                                "</LocationConstraint></CreateBucketConfiguration>",
                                s3->region);
    /* AWS refuses to be told its default region. */
    bool by_default = g_str_equal(s3->region, DEFAULT_REGION);
    struct s3_call call = {s3, "PUT", .body = place, .body_size = by_default ? 0 : strlen(place)};
    AUTO_REPLY struct s3_reply reply = {0};
    return s3_call(&call, &reply, err) || s3_reply_is(&reply, "BucketAlreadyOwnedByYou") ||
           error_wrap(err, "make bucket %s", s3->bucket);
}

static bool s3_prepare(struct blob_store *store, struct error *err)
{
    /* A listing, since a HEAD would fail without saying why. */
    const struct sigv4_pair query[] = {{"list-type", "2"}, {"max-keys", "1"}, {0}};
    struct s3_call call = {s3_of(store), "GET", .query = query};
    AUTO_REPLY struct s3_reply reply = {0};
    return s3_call(&call, &reply, err) ||
           (s3_reply_is(&reply, "NoSuchBucket") && make_bucket(call.s3, err));
}

static void s3_free(struct blob_store *store)
{
    struct s3 *s3 = s3_of(store);
    for (struct http_client *client; (client = g_async_queue_try_pop(s3->idle_clients));) {
        http_client_free(client);
    }
    g_async_queue_unref(s3->idle_clients);
    s3_keys_free(s3->keys);
    g_string_chunk_free(s3->texts);
    g_free(s3);
}

static const struct blob_backend backend = {
    .prepare = s3_prepare,
    .stat = s3_stat,
    .remove = s3_delete,
    .list = s3_list,
    .discard_drafts = s3_discard_drafts,
    .free = s3_free,
    .reader_bytes = sizeof(struct s3_reader),
    .reader_open = reader_open,
    .read = reader_read,
    .reader_clear = reader_clear,
    .writer_bytes = sizeof(struct s3_writer),
    .writer_open = writer_open,
    .write = writer_write,
    .commit = writer_commit,
    .writer_clear = writer_clear,
};

static bool matches(const char *pattern, const char *text)
{
    return text && g_regex_match_simple(pattern, text, G_REGEX_DOLLAR_ENDONLY, 0);
}

static bool check_options(const struct s3_options *options, struct error *err)
{
    if (!matches("^https?://([\\w.-]+|\\[[0-9a-fA-F:.]+\\])(:\\d{1,5})?/?$", options->endpoint)) {
        return error_set(err, ERROR_INVALID,
                         "the S3 endpoint must look like https://s3.example.com[:PORT]");
    }
    if (!matches("^\\w[\\w.-]{2,62}$", options->bucket)) {
        return error_set(err, ERROR_INVALID,
                         "the S3 bucket's name must be 3 to 63 letters, digits, dots and dashes");
    }
    if (options->region && !matches("^[\\w-]*$", options->region)) {
        return error_set(err, ERROR_INVALID, "the S3 region must look like " DEFAULT_REGION);
    }
    if (options->host_style && matches("//(\\[|[\\d.]+(:|/|$))", options->endpoint)) {
        return error_set(err, ERROR_INVALID,
                         "s3.style host needs a name in s3.endpoint, not an address");
    }
    return true;
}

static const char *keep_origin(GStringChunk *texts, const struct s3_options *options)
{
    g_auto(GStrv) parts = g_strsplit(options->endpoint, "/", -1); /* "https:", "", "host:port" */
    g_autofree char *origin =
        options->host_style ? g_strdup_printf("%s//%s.%s", parts[0], options->bucket, parts[2])
                            : g_strdup_printf("%s//%s", parts[0], parts[2]);
    return g_string_chunk_insert(texts, origin);
}

struct blob_store *blob_store_new_s3(const struct s3_options *options, struct error *err)
{
    struct s3_keys *keys = check_options(options, err) ? s3_keys_new(options, err) : NULL;
    if (!keys) {
        return NULL;
    }
    GStringChunk *texts = g_string_chunk_new(256);
    const char *origin = keep_origin(texts, options);
    bool has_region = options->region && *options->region;
    struct s3 *s3 = g_new(struct s3, 1);
    *s3 = (struct s3){
        .base.backend = &backend,
        .texts = texts,
        .origin = origin,
        .host = strrchr(origin, '/') + 1,
        .bucket = g_string_chunk_insert(texts, options->bucket),
        .host_style = options->host_style,
        .region = has_region ? g_string_chunk_insert(texts, options->region) : DEFAULT_REGION,
        .ca = options->ca ? g_string_chunk_insert(texts, options->ca) : NULL,
        .egress = options->egress,
        .keys = keys,
        .idle_clients = g_async_queue_new(),
    };
    return &s3->base;
}
