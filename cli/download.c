#include "cli/download.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <inttypes.h>

#include "cli/landing.h"
#include "cli/member.h"
#include "lib/base/cleanup.h"
#include "lib/base/units.h"

#define PIECE_BYTES (64 * KIB)
#define SILENCE_MS (2 * MINUTE_MS)

/* From this many files on, one archive is quicker than a request for each. */
#define ARCHIVE_MIN_FILES 8

struct download {
    struct api *api;
    const char *job_id;
    int root_fd;
    json_t *missing; /* path: output */
};

static bool fetch_rest(const struct download *download, struct landing *landing, struct error *err)
{
    g_autofree char *escaped =
        g_uri_escape_string(member_text(landing->output, "path"), "/", false);
    g_autofree char *path = g_strdup_printf("/v1/jobs/%s/outputs/%s", download->job_id, escaped);
    g_autofree char *range = g_strdup_printf("Range: bytes=%" PRId64 "-", landing->received_bytes);
    const char *headers[] = {landing->received_bytes > 0 ? range : NULL, NULL};
    struct http_call call = {"GET", path, headers, .silence_ms = SILENCE_MS};
    struct http_client *client = api_start(download->api, &call, err);
    char piece[PIECE_BYTES];
    size_t got;
    while (client && http_client_read(client, piece, sizeof piece, &got, err)) {
        if (got == 0 || !landing_add(landing, piece, got, err)) {
            return got == 0;
        }
    }
    return false;
}

static bool fetch_file(const struct download *download, const json_t *output, struct error *err)
{
    CLEANUP(landing_drop) struct landing *landing = landing_new(download->root_fd, output, err);
    if (!landing) {
        return false;
    }
    struct api_outage outage = {0};
    while (landing->received_bytes < member_number(output, "size")) {
        int64_t before = landing->received_bytes;
        if (fetch_rest(download, landing, err)) {
            break;
        }
        if (landing->received_bytes > before) {
            outage = (struct api_outage){0};
        }
        if (!api_retry(download->api, &outage, err)) {
            return false;
        }
    }
    return landing_finish(landing, err);
}

struct archive_body {
    struct http_client *client;
    struct progress progress;
    char piece[PIECE_BYTES];
};

static la_ssize_t read_archive(struct archive *archive, void *context, const void **data)
{
    (void)archive;
    struct archive_body *body = context;
    size_t got;
    if (!http_client_read(body->client, body->piece, PIECE_BYTES, &got, &(struct error){0})) {
        return ARCHIVE_FATAL;
    }
    progress_add(&body->progress, got);
    *data = body->piece;
    return (la_ssize_t)got;
}

static bool unpack_file(struct archive *archive, int root_fd, const json_t *output)
{
    struct error err;
    CLEANUP(landing_drop) struct landing *landing = landing_new(root_fd, output, &err);
    if (!landing) {
        return false;
    }
    landing->progress.due_ms = INT64_MAX; /* the archive's own line covers it */
    char piece[PIECE_BYTES];
    la_ssize_t got;
    do {
        got = archive_read_data(archive, piece, sizeof piece);
    } while (got > 0 && landing_add(landing, piece, (size_t)got, &err));
    return got == 0 && landing_finish(landing, &err);
}

/*
 * Takes what it can from the archive of all outputs, which cannot be resumed. It reports nothing:
 * what is still missing afterwards is fetched file by file, which resumes, and names any fault.
 */
static void fetch_archive(struct download *download)
{
    g_autofree char *path = g_strdup_printf("/v1/jobs/%s/outputs", download->job_id);
    struct http_call call = {"GET", path, .silence_ms = SILENCE_MS};
    struct archive_body body = {
        .client = api_start(download->api, &call, &(struct error){0}),
        .progress = progress_start("fetching", "outputs", -1),
    };
    struct archive *archive = archive_read_new();
    archive_read_support_format_tar(archive);
    bool going = body.client && archive_read_open(archive, &body, NULL, read_archive, NULL) == 0;
    while (going && json_object_size(download->missing) > 0) {
        struct archive_entry *entry;
        int status = archive_read_next_header(archive, &entry);
        going = status == ARCHIVE_OK || status == ARCHIVE_WARN;
        const char *name = going ? archive_entry_pathname(entry) : NULL;
        const json_t *output = json_object_get(download->missing, name);
        if (output && unpack_file(archive, download->root_fd, output)) {
            json_object_del(download->missing, name);
        }
    }
    progress_clear(&body.progress);
    archive_read_free(archive);
}

bool download_outputs(struct api *api, const struct subject *job, const json_t *outputs,
                      const char *folder, struct error *err)
{
    size_t count = json_array_size(outputs);
    if (count == 0) {
        return true;
    }
    AUTO_CLOSE int root_fd = g_mkdir_with_parents(folder, 0777) == 0
                                 ? open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC)
                                 : -1;
    if (root_fd < 0) {
        return error_from_errno(err, "make the folder %s", folder);
    }
    json_auto_t *missing = json_object();
    json_t *output;
    size_t index;
    json_array_foreach (outputs, index, output) {
        json_object_set(missing, member_text(output, "path"), output);
    }
    struct download download = {api, job->id, root_fd, missing};
    if (count >= ARCHIVE_MIN_FILES &&
        count == json_array_size(json_object_get(job->reply.json, "outputs"))) {
        fetch_archive(&download);
    }
    const char *path;
    json_object_foreach (missing, path, output) {
        if (!fetch_file(&download, output, err)) {
            return error_wrap(err, "fetch %s into %s", path, folder);
        }
    }
    return true;
}
