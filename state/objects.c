#include "state/objects.h"

#include <inttypes.h>
#include <string.h>
#include <zstd.h>

#include "lib/base/clock.h"

#define PROJECTS OBJECTS_FOLDER "/projects"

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
                                                  s3->style == S3_STYLE_HOST, .ca = s3->pem.ca},
                             err);
}

int64_t objects_grace_ms(const struct settings *settings)
{
    return settings->sweep_ms + settings->worker.lease_ms;
}

char *project_key(const char *project, const char *rest)
{
    return g_strjoin("/", PROJECTS, project, rest, NULL);
}

char *attempts_folder(const char *project)
{
    return project_key(project, "jobs");
}

char *paused_folder(const char *project)
{
    return project_key(project, "paused");
}

char **attempt_key_read(const char *key, struct attempt *attempt)
{
    if (!g_str_has_prefix(key, PROJECTS "/")) {
        return NULL;
    }
    g_auto(GStrv) steps = g_strsplit(key + strlen(PROJECTS "/"), "/", -1);
    if (g_strv_length(steps) != 5 || !g_str_equal(steps[1], "jobs")) {
        return NULL;
    }
    *attempt = (struct attempt){steps[0], steps[2], steps[3]};
    return g_steal_pointer(&steps);
}

static char *attempt_key(struct attempt attempt, const char *file)
{
    return g_strjoin("/", PROJECTS, attempt.project, "jobs", attempt.id, attempt.token, file, NULL);
}

struct copying {
    struct blob_store *store;
    struct attempt to;
};

static bool copy_object(void *context, const struct blob_entry *entry, struct error *err)
{
    const struct copying *copying = context;
    g_autofree char *key = attempt_key(copying->to, strrchr(entry->key, '/') + 1);
    return blob_copy(copying->store, entry->key, key, err);
}

bool attempt_copy(struct blob_store *store, struct attempt from, struct attempt to,
                  struct error *err)
{
    g_autofree char *folder = attempt_key(from, NULL);
    return blob_list(store, folder, copy_object, &(struct copying){store, to}, err);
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
    return g_strdup_printf(PROJECTS "/%s/paused/%s", project, queue);
}

char *fleet_id_get(struct blob_store *store, struct error *err)
{
    g_autoptr(GBytes) id = blob_get(store, FLEET_KEY, ID_LENGTH, err);
    if (id && g_bytes_get_size(id) > 0) {
        return g_strndup(g_bytes_get_data(id, NULL), g_bytes_get_size(id));
    }
    if (id || err->kind == ERROR_NOT_FOUND) {
        error_record(err, ERROR_NOT_FOUND, "no fleet has used the bucket");
    }
    return NULL;
}

bool fleet_insist(struct state *state, struct blob_store *store, struct error *err)
{
    g_autofree char *fleet = fleet_id_get(store, err);
    if (fleet) {
        state_insist_on_fleet(state, fleet);
    }
    return fleet != NULL;
}

static char *log_segment_key(struct attempt attempt, struct log_name log, int64_t number)
{
    g_autofree char *file = g_strdup_printf("%s.%" PRId64 ".zst", log.text, number);
    return attempt_key(attempt, file);
}

bool log_segment_put(struct blob_store *store, struct attempt attempt, struct log_name log,
                     int64_t number, GBytes *bytes, struct error *err)
{
    size_t room = ZSTD_compressBound(g_bytes_get_size(bytes));
    g_autofree void *packed = g_malloc(room);
    size_t size = ZSTD_compress(packed, room, g_bytes_get_data(bytes, NULL),
                                g_bytes_get_size(bytes), LOG_COMPRESSION_LEVEL);
    if (ZSTD_isError(size)) {
        return error_set(err, ERROR_SYSTEM, "compress a log: %s", ZSTD_getErrorName(size));
    }
    g_autofree char *key = log_segment_key(attempt, log, number);
    return blob_put(store, key, packed, size, err);
}

GBytes *log_segment_get(struct blob_store *store, struct attempt attempt, struct log_name log,
                        int64_t number, struct error *err)
{
    g_autofree char *key = log_segment_key(attempt, log, number);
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

#define LINK_SUFFIX ".link"

static char *blobs_folder(const char *project)
{
    return project_key(project, "blobs/sha256");
}

char *copy_key(const struct copy *copy)
{
    g_autofree char *folder = blobs_folder(copy->project);
    return g_strconcat(folder, "/", copy->digest.text, "/", copy->name.text,
                       copy->is_link ? LINK_SUFFIX : "", NULL);
}

static char *upload_key(const struct copy *copy)
{
    return g_strdup_printf(PROJECTS "/%s/uploads/%s", copy->project, copy->name.text);
}

static char *pending_key(const struct copy *copy)
{
    return g_strdup_printf(PROJECTS "/%s/pending/%s/%s", copy->project, copy->digest.text,
                           copy->name.text);
}

struct copy_listing {
    const char *project;
    copy_visit *visit;
    void *context;
};

/* Skips a key that does not end as HEX/NAME or HEX/NAME.link: it is not mayfly's. */
static bool visit_copy(void *context, const struct blob_entry *entry, struct error *err)
{
    const struct copy_listing *listing = context;
    g_auto(GStrv) steps = g_strsplit(entry->key, "/", -1);
    guint count = g_strv_length(steps);
    const char *hex = steps[count - 2];
    const char *name = steps[count - 1];
    struct copy copy = {.project = listing->project,
                        .is_link = g_str_has_suffix(name, LINK_SUFFIX),
                        .made_ms = entry->modified_ms};
    if (strlen(hex) != DIGEST_HEX_LENGTH ||
        strlen(name) != ID_LENGTH + (copy.is_link ? strlen(LINK_SUFFIX) : 0)) {
        return true;
    }
    g_strlcpy(copy.digest.text, hex, sizeof copy.digest.text);
    g_strlcpy(copy.name.text, name, sizeof copy.name.text);
    return listing->visit(listing->context, &copy, err);
}

bool copies_list(struct blob_store *store, const char *project, copy_visit *visit, void *context,
                 struct error *err)
{
    g_autofree char *folder = blobs_folder(project);
    return blob_list(store, folder, visit_copy, &(struct copy_listing){project, visit, context},
                     err);
}

bool copy_is_newer(const struct copy *copy, const struct copy *other)
{
    return copy->made_ms != other->made_ms ? copy->made_ms > other->made_ms
                                           : strcmp(copy->name.text, other->name.text) > 0;
}

static bool keep_newest(void *context, const struct copy *copy, struct error *err)
{
    (void)err;
    struct copy *newest = context;
    if (!newest->project || copy_is_newer(copy, newest)) {
        *newest = *copy;
    }
    return true;
}

bool copy_find_newest(struct blob_store *store, const char *project, const char *hex,
                      struct copy *newest, struct error *err)
{
    *newest = (struct copy){0};
    g_autofree char *blobs = blobs_folder(project);
    g_autofree char *folder = g_strconcat(blobs, "/", hex, NULL);
    return blob_list(store, folder, visit_copy,
                     &(struct copy_listing){project, keep_newest, newest}, err);
}

bool copy_delete(struct blob_store *store, const struct copy *copy, struct error *err)
{
    g_autofree char *upload = upload_key(copy);
    g_autofree char *key = copy_key(copy);
    /* The link goes last, since nothing else leads to its upload. */
    return (!copy->is_link || blob_delete(store, upload, err)) && blob_delete(store, key, err);
}

bool pending_list(struct blob_store *store, const char *project, copy_visit *visit, void *context,
                  struct error *err)
{
    g_autofree char *folder = project_key(project, "pending");
    return blob_list(store, folder, visit_copy, &(struct copy_listing){project, visit, context},
                     err);
}

bool pending_settle(struct blob_store *store, const struct copy *copy, struct error *err)
{
    struct copy link = *copy;
    link.is_link = true;
    g_autofree char *link_key = copy_key(&link);
    g_autofree char *upload = upload_key(copy);
    g_autofree char *pending = pending_key(copy);
    return (blob_stat(store, link_key, &(int64_t){0}, err) ||
            (err->kind == ERROR_NOT_FOUND && blob_delete(store, upload, err))) &&
           blob_delete(store, pending, err);
}

struct upload {
    struct blob_store *store;
    int64_t grace_ms;
    struct copy copy;
    struct hasher *hasher;
    GByteArray *held;
    struct blob_writer *writer; /* once there is too much to hold */
};

struct upload *upload_new(struct blob_store *store, const char *project, int64_t grace_ms)
{
    struct upload *upload = g_new(struct upload, 1);
    *upload = (struct upload){
        .store = store,
        .grace_ms = grace_ms,
        .copy = {.project = project, .name = id_new()},
        .hasher = hasher_new(),
        .held = g_byte_array_new(),
    };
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
        g_autofree char *key = upload_key(&upload->copy);
        upload->writer = blob_writer_new(upload->store, key, err);
        if (!upload->writer ||
            !blob_writer_write(upload->writer, upload->held->data, upload->held->len, err)) {
            return false;
        }
    }
    return blob_writer_write(upload->writer, data, size, err);
}

/* Says first that there will be an upload, so that a crash before its link cannot hide it. */
static bool commit_and_link(struct upload *upload, struct error *err)
{
    upload->copy.is_link = true;
    g_autofree char *pending = pending_key(&upload->copy);
    g_autofree char *link = copy_key(&upload->copy);
    int64_t deadline_ms = clock_boot_ms() + upload->grace_ms;
    if (!blob_put(upload->store, pending, NULL, 0, err) ||
        !blob_writer_commit(upload->writer, err)) {
        return false;
    }
    if (clock_boot_ms() < deadline_ms) {
        return blob_put(upload->store, link, NULL, 0, err);
    }
    /* A sweep may have taken this upload for a dead process's, or have settled it too early. */
    return blob_put(upload->store, pending, NULL, 0, err) &&
           error_set(err, ERROR_UNAVAILABLE, "the object store took too long to commit the blob");
}

bool upload_commit(struct upload *upload, struct digest_hex *digest, struct error *err)
{
    *digest = upload->copy.digest = digest_to_hex(hasher_finish(upload->hasher));
    struct copy newest;
    if (!copy_find_newest(upload->store, upload->copy.project, digest->text, &newest, err)) {
        return false;
    }
    if (newest.project && newest.made_ms > clock_wall_ms() - upload->grace_ms) {
        upload->copy = newest;
        return true;
    }
    if (upload->writer) {
        return commit_and_link(upload, err);
    }
    g_autofree char *key = copy_key(&upload->copy);
    return blob_put(upload->store, key, upload->held->data, upload->held->len, err);
}

const struct copy *upload_copy(const struct upload *upload)
{
    return &upload->copy;
}

void upload_free(struct upload *upload)
{
    blob_writer_free(upload->writer);
    g_byte_array_unref(upload->held);
    hasher_free(upload->hasher);
    g_free(upload);
}

/* To be freed. */
static char *find_key(struct blob_store *store, const char *project, const char *name,
                      struct error *err)
{
    struct copy newest;
    if (!copy_find_newest(store, project, name + strlen("sha256:"), &newest, err)) {
        return NULL;
    }
    if (!newest.project) {
        error_record(err, ERROR_NOT_FOUND, "there is no blob %s", name);
        return NULL;
    }
    return newest.is_link ? upload_key(&newest) : copy_key(&newest);
}

struct blob_reader *upload_open(struct blob_store *store, const char *project, const char *name,
                                int64_t offset, struct error *err)
{
    g_autofree char *key = find_key(store, project, name, err);
    return key ? blob_reader_new(store, key, offset, BLOB_TO_END, err) : NULL;
}

GBytes *upload_get(struct blob_store *store, const char *project, const char *name, size_t limit,
                   struct error *err)
{
    g_autofree char *key = find_key(store, project, name, err);
    return key ? blob_get(store, key, limit, err) : NULL;
}
