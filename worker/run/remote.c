#include "worker/run/remote.h"

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/blob/listing.h"
#include "lib/http/fetch.h"
#include "worker/run/untar.h"

#define MAX_FOLDER_OBJECTS 100000

struct remote {
    const struct project *project;
    const json_t *secrets;
    struct http_egress egress;
    int64_t least_time_ms;
    _Atomic int64_t due_ms;
    /* Kept from one input to the next, for their connections. */
    struct http_client *client;
    struct blob_store *store;
    const char *store_name; /* of the bucket, in the project's document: one entry's, by address */
};

/* One input on its way in. */
struct arrival {
    const struct source *source;
    struct entry entry;
    int fd;
    int64_t room_bytes;
    struct feed inner;
    struct blob_store *store;
    const char *key;
    int objects;
};

struct remote *remote_new(const struct worker_services *services, const struct project *project,
                          const json_t *secrets, const _Atomic int64_t *until_ms)
{
    const struct egress_settings *settings = &services->settings->egress;
    struct remote *remote = g_new(struct remote, 1);
    *remote = (struct remote){
        .project = project,
        .secrets = secrets,
        .egress = {surroundings_guard(services->surroundings, project->allow_private),
                   settings->pem.ca, settings->timeout_ms, until_ms, &remote->due_ms},
        .least_time_ms = settings->transfer_ms,
    };
    return remote;
}

void remote_free(struct remote *remote)
{
    if (remote) {
        http_client_free(remote->client);
        blob_store_free(remote->store);
        g_free((void *)remote->egress.guard);
        g_free(remote);
    }
}

void remote_grant_time(struct remote *remote, int64_t timeout_ms)
{
    remote->due_ms = clock_boot_ms() + MAX(timeout_ms, remote->least_time_ms);
}

void remote_end_time(struct remote *remote)
{
    remote->due_ms = 0;
}

static bool blame(const char *url, struct error *err)
{
    g_autofree char *shown = url_is_s3(url) ? g_strdup(url) : url_redact(url);
    if (err->errnum == 0) {
        err->kind = ERROR_INVALID;
    }
    return error_wrap(err, "%s", shown);
}

/* A credential that was saved from a file ends with a line break. */
static char *credential(const struct remote *remote, const char *name)
{
    const char *value = name ? json_string_value(json_object_get(remote->secrets, name)) : NULL;
    return g_strstrip(g_strdup(value ?: ""));
}

static struct blob_store *open_bucket(const struct remote *remote, const struct bucket *bucket,
                                      struct error *err)
{
    g_autofree char *id = credential(remote, bucket->access_key);
    g_autofree char *secret = credential(remote, bucket->secret_key);
    g_autofree char *token = credential(remote, bucket->session_token);
    struct s3_options options = {bucket->endpoint,
                                 bucket->region,
                                 bucket->name,
                                 id,
                                 secret,
                                 token,
                                 .host_style = bucket->style == BUCKET_IN_HOST,
                                 .egress = &remote->egress};
    return blob_store_new_s3(&options, err);
}

struct blob_store *remote_bucket(struct remote *remote, const char *url, enum bucket_access access,
                                 const char **key, struct error *err)
{
    struct s3_url parsed;
    struct bucket bucket;
    if (!s3_url_parse(url, &parsed, err) ||
        !buckets_find(remote->project->buckets, &parsed, access, &bucket, err)) {
        return NULL;
    }
    *key = parsed.key;
    if (!remote->store || remote->store_name != bucket.name) {
        blob_store_free(remote->store);
        remote->store = open_bucket(remote, &bucket, err);
        remote->store_name = bucket.name;
    }
    return remote->store;
}

/* The sandbox's disk is no bound by itself: an archive can go on for ever and unpack to nothing. */
static bool read_bounded(void *context, void *buffer, size_t size, size_t *got, struct error *err)
{
    struct arrival *arrival = context;
    return arrival->inner.read(arrival->inner.context, buffer, size, got, err) &&
           feed_take_room(&arrival->room_bytes, (int64_t)*got, err);
}

/* A server's word on the size only serves to refuse early: the file is what really comes. */
static bool pass_on(struct arrival *arrival, struct feed inner, struct entry entry,
                    struct error *err)
{
    struct feed feed = {read_bounded, arrival, -1};
    arrival->inner = inner;
    return feed_take_room(&(int64_t){arrival->room_bytes}, inner.size, err) &&
           (arrival->source->unpack
                ? untar(&feed, entry.path, arrival->room_bytes, arrival->fd, err)
                : feed_send(&feed, entry, arrival->fd, err));
}

static bool send_object(struct arrival *arrival, const char *key, struct entry entry,
                        struct error *err)
{
    CLEANUP(blob_reader_drop)
    struct blob_reader *reader = blob_reader_new(arrival->store, key, 0, BLOB_TO_END, err);
    return reader && pass_on(arrival, feed_of_blob(reader, blob_reader_size(reader)), entry, err);
}

static bool send_listed(void *context, const struct blob_entry *object, struct error *err)
{
    struct arrival *arrival = context;
    if (++arrival->objects > MAX_FOLDER_OBJECTS) {
        return error_set(err, ERROR_TOO_LARGE, "it has more than %d objects", MAX_FOLDER_OBJECTS);
    }
    /* Consoles stand an empty object in for a folder. */
    if (g_str_has_suffix(object->key, "/") || !g_str_has_prefix(object->key, arrival->key)) {
        return true;
    }
    struct entry entry = arrival->entry;
    g_autofree char *path = g_strconcat(entry.path, "/", object->key + strlen(arrival->key), NULL);
    entry.path = path;
    return send_object(arrival, object->key, entry, err);
}

static bool send_from_bucket(struct remote *remote, struct arrival *arrival, struct error *err)
{
    arrival->store = remote_bucket(remote, arrival->source->url, BUCKET_READ, &arrival->key, err);
    if (!arrival->store || !source_is_s3_folder(arrival->source)) {
        return arrival->store && send_object(arrival, arrival->key, arrival->entry, err);
    }
    g_autofree char *folder = g_strndup(arrival->key, strlen(arrival->key) - 1);
    return blob_list(arrival->store, folder, send_listed, arrival, err) &&
           (arrival->objects > 0 || error_set(err, ERROR_NOT_FOUND, "there is no such folder"));
}

static bool read_fetched(void *fetch, void *buffer, size_t size, size_t *got, struct error *err)
{
    return fetch_read(fetch, buffer, size, got, err);
}

static bool send_from_web(struct remote *remote, struct arrival *arrival, struct error *err)
{
    remote->client = remote->client ?: http_client_new();
    CLEANUP(fetch_drop)
    struct fetch *fetch = fetch_new(remote->client, &remote->egress, arrival->source->url, err);
    return fetch && pass_on(arrival, (struct feed){read_fetched, fetch, fetch_size(fetch)},
                            arrival->entry, err);
}

bool remote_send_input(struct remote *remote, const struct source *source, struct entry entry,
                       int64_t disk_bytes, int fd, struct error *err)
{
    struct arrival arrival = {source, entry, fd, .room_bytes = disk_bytes};
    return (url_is_s3(source->url) ? send_from_bucket : send_from_web)(remote, &arrival, err) ||
           blame(source->url, err);
}
