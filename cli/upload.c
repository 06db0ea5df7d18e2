#include "cli/upload.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/folder_tar.h"
#include "cli/member.h"
#include "cli/progress.h"
#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/base/units.h"

/* For all of a job's text. JSON can spell a byte as six, and that still fits in a job. */
#define INLINE_MAX_BYTES ((size_t)(64 * KIB))

/* A body on its way to the server. */
struct body {
    http_source_fn *read;
    void *context;
    struct progress progress;
};

/* A descriptor, and the bytes that were read from it to see whether it is small. */
struct stream {
    int fd;
    const char *head;
    size_t head_size;
};

static bool read_body(void *context, void *buffer, size_t size, size_t *got, struct error *err)
{
    struct body *body = context;
    if (!body->read(body->context, buffer, size, got, err)) {
        return false;
    }
    progress_add(&body->progress, *got);
    return true;
}

static json_t *put_blob(struct api *api, struct body body, struct error *err)
{
    /* No length is promised, since even a file may change size while it is read. */
    struct http_call call = {
        .method = "PUT",
        .url = "/v1/blobs",
        .source = read_body,
        .context = &body,
        .body_size = -1,
        .silence_ms = 10 * MINUTE_MS,
    };
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    bool stored = api_start(api, &call, err) && api_read_reply(api, &reply, err);
    progress_clear(&body.progress);
    if (!stored) {
        error_record_context(err, "upload %s", body.progress.name);
        return NULL;
    }
    return json_pack("{ss}", "blob", member_text(reply.json, "blob"));
}

static bool read_stream(void *context, void *buffer, size_t size, size_t *got, struct error *err)
{
    struct stream *stream = context;
    if (stream->head_size > 0) {
        *got = MIN(size, stream->head_size);
        memcpy(buffer, stream->head, *got);
        stream->head += *got;
        stream->head_size -= *got;
        return true;
    }
    ssize_t count = TEMP_FAILURE_RETRY(read(stream->fd, buffer, size));
    *got = (size_t)MAX(count, 0);
    return count >= 0 || error_from_errno(err, "read");
}

static json_t *put_stream(struct api *api, struct stream stream, const char *name,
                          struct error *err)
{
    struct stat status;
    bool is_file = fstat(stream.fd, &status) == 0 && S_ISREG(status.st_mode);
    off_t after_head = lseek(stream.fd, 0, SEEK_CUR);
    struct api_outage outage = {0};
    for (;;) {
        struct stream rest = stream;
        struct progress progress = progress_start("uploading", name, is_file ? status.st_size : -1);
        json_t *source = put_blob(api, (struct body){read_stream, &rest, progress}, err);
        bool can_repeat = is_file ? lseek(stream.fd, after_head, SEEK_SET) >= 0
                                  : rest.head_size == stream.head_size;
        if (source || !can_repeat || !api_retry(api, &outage, err)) {
            return source;
        }
    }
}

json_t *upload_stream(struct uploader *uploader, int fd, const char *name, struct error *err)
{
    size_t room = INLINE_MAX_BYTES - uploader->inline_bytes;
    g_autofree char *head = g_malloc(room + 1);
    size_t size;
    if (!fd_read_full(fd, head, room + 1, &size, err)) {
        error_record_context(err, "%s", name);
        return NULL;
    }
    if (!uploader->is_mounting && size <= room && g_utf8_validate_len(head, size, NULL)) {
        uploader->inline_bytes += size;
        return json_pack("{ss%}", "text", head, size);
    }
    return put_stream(uploader->api, (struct stream){fd, head, size}, name, err);
}

static json_t *put_folder(struct api *api, const char *path, struct error *err)
{
    struct api_outage outage = {0};
    for (;;) {
        CLEANUP(folder_tar_drop) struct folder_tar *tar = folder_tar_new(path, err);
        struct body body = {folder_tar_read, tar, progress_start("uploading", path, -1)};
        json_t *source = tar ? put_blob(api, body, err) : NULL;
        if (source || !api_retry(api, &outage, err)) {
            return source;
        }
    }
}

json_t *upload_path(struct uploader *uploader, const char *path, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        error_record_errno(err, "open %s", path);
        return NULL;
    }
    bool is_folder = S_ISDIR(status.st_mode);
    json_t *source =
        is_folder ? put_folder(uploader->api, path, err) : upload_stream(uploader, fd, path, err);
    if (source && (is_folder || (status.st_mode & S_IXUSR))) {
        json_object_set_new(source, is_folder ? "unpack" : "executable", json_true());
    }
    if (source && uploader->is_mounting) {
        json_object_set_new(source, "mount", json_true());
    }
    return source;
}
