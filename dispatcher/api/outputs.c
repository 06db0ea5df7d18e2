/* GET /v1/jobs/{id}/outputs[/{path}]: an attempt's archive, or one file's stretch of it. */
#include "dispatcher/api/outputs.h"

#include <inttypes.h>
#include <string.h>

#include "dispatcher/api/outcomes.h"
#include "lib/http/media_type.h"
#include "lib/tar/header.h"
#include "state/lookup.h"
#include "state/objects.h"

#define CHUNK_BYTES (512 * KIB)
#define TAR_END_BYTES (2 * TAR_BLOCK_BYTES)
/* Of the memory for transfers, links leave this much to those who have a key. */
#define SPARED_BYTES (256 * MIB)

struct download {
    struct edition shared; /* "" unless it is by a link */
    char *key;
    int64_t offset, length;
    struct blob_reader *reader;
    GBytes *chunk;
    struct error err;
};

static void clear_download(void *work)
{
    struct download *download = work;
    blob_reader_free(download->reader);
    g_free(download->key);
}

void outputs_fail(struct call *call, const struct error *err)
{
    struct error shown = *err;
    bool is_ours = err->kind == ERROR_UNAVAILABLE || err->kind == ERROR_SYSTEM;
    if (is_ours && call->route->scope == SCOPE_OPEN) {
        log_write(err->kind == ERROR_SYSTEM ? LOG_LEVEL_ERROR : LOG_LEVEL_DEBUG, "%s",
                  err->message);
        error_record(&shown, ERROR_UNAVAILABLE, "the link cannot be served now; try again");
    }
    call_fail(call, &shown);
}

static void read_chunk(void *context)
{
    struct download *download = ((struct call *)context)->work;
    size_t size = (size_t)MIN(download->length, CHUNK_BYTES);
    g_autofree void *data = g_malloc(size);
    size_t got = 0;
    if (!blob_reader_read(download->reader, data, size, &got, &download->err)) {
        return;
    }
    if (got < size) {
        error_record(&download->err, ERROR_SYSTEM, "%s is cut short", download->key);
        return;
    }
    download->length -= (int64_t)size;
    download->chunk = g_bytes_new_take(g_steal_pointer(&data), size);
}

static void on_chunk(void *context)
{
    struct call *call = context;
    struct download *download = call->work;
    g_autoptr(GBytes) chunk = g_steal_pointer(&download->chunk);
    if (chunk) {
        http_request_send(call->request, chunk);
    } else {
        outputs_fail(call, &download->err);
    }
}

static void on_pull(struct http_request *request, const struct error *err, void *context)
{
    (void)request;
    struct call *call = context;
    struct download *download = call->work;
    if (err || download->length == 0) {
        call_end(call);
    } else if (download->reader) {
        pool_run(call->services->pool, read_chunk, on_chunk, call);
    } else {
        /* The archive of no files is all zeroes, and is not stored. */
        size_t size = (size_t)download->length;
        download->chunk = g_bytes_new_take(g_malloc0(size), size);
        download->length = 0;
        on_chunk(call);
    }
}

static void start_stream(struct call *call)
{
    const struct download *download = call->work;
    const char *type = call->path ? "application/octet-stream" : "application/x-tar";
    if (*download->shared.text && call->path) {
        type = media_type_of(call->path);
    } else if (*download->shared.text) {
        g_autofree char *name = g_strdup_printf("attachment; filename=\"%s.tar\"", call->id);
        http_request_add_header(call->request, "Content-Disposition", name);
    }
    call_stream(call, type, download->length, on_pull);
}

static void open_archive(void *context)
{
    struct call *call = context;
    struct download *download = call->work;
    download->reader = blob_reader_new(call->services->store, download->key, download->offset,
                                       download->length, &download->err);
}

static void on_opened(void *context)
{
    struct call *call = context;
    struct download *download = call->work;
    if (!download->reader) {
        outputs_fail(call, &download->err);
        return;
    }
    start_stream(call);
}

bool outputs_find(const struct call *call, const struct result *result, struct output *output,
                  int64_t *offset, struct error *err)
{
    return outcome_find_output(&result->outcome, call->path, output, offset) ||
           error_set(err, ERROR_NOT_FOUND, "job \"%s\" has no output \"%s\"", call->id, call->path);
}

struct edition outputs_edition(const struct result *result)
{
    struct edition edition;
    g_strlcpy(edition.text, digest_to_hex(digest_of(result->token, strlen(result->token))).text,
              sizeof edition.text);
    return edition;
}

static bool check_edition(const struct download *download, const struct result *result,
                          struct error *err)
{
    return !*download->shared.text ||
           g_str_equal(download->shared.text, outputs_edition(result).text) ||
           error_set(err, ERROR_NOT_FOUND, "the job has run again since this link was made");
}

/* The archive is in the order of writing, so any of the files may be its last. */
static int64_t archive_size(const struct outcome *outcome)
{
    int64_t end = 0;
    for (size_t i = 0; i < json_array_size(outcome->outputs); i++) {
        json_t *size = json_object_get(json_array_get(outcome->outputs, i), "size");
        json_t *offset = json_array_get(outcome->offsets, i);
        end = MAX(end, json_integer_value(offset) + json_integer_value(size));
    }
    return (end + TAR_BLOCK_BYTES - 1) / TAR_BLOCK_BYTES * TAR_BLOCK_BYTES + TAR_END_BYTES;
}

/* Narrows the download to the file and range asked for, or else ends the call. */
static bool choose_stretch(struct call *call, const struct result *result)
{
    struct download *download = call->work;
    struct edition edition = outputs_edition(result);
    struct output output = {.sha256 = edition.text};
    if (!call->path) {
        output.size = archive_size(&result->outcome);
    } else if (!outputs_find(call, result, &output, &download->offset, &download->err)) {
        outputs_fail(call, &download->err);
        return false;
    }
    g_autofree char *tag = g_strdup_printf("\"%s\"", output.sha256);
    const char *wanted_tag = http_request_header(call->request, "If-Range") ?: tag;
    struct http_range range = http_range_parse(
        g_str_equal(wanted_tag, tag) ? http_request_header(call->request, "Range") : NULL,
        output.size);
    http_request_add_header(call->request, "ETag", tag);
    http_request_add_header(call->request, "Accept-Ranges", "bytes");
    if (range.kind != HTTP_RANGE_WHOLE) {
        http_request_add_header(call->request, "Content-Range", range.content_range);
        call->status = 206;
    }
    if (range.kind == HTTP_RANGE_UNSATISFIABLE) {
        error_record(&download->err, ERROR_INVALID, "the file has %" PRId64 " bytes", output.size);
        call_refuse(call, 416, "bad_range", &download->err);
        return false;
    }
    download->offset += range.offset;
    download->length = range.length;
    return true;
}

static void on_job(struct call *call, const struct result *result, const struct error *failure)
{
    struct download *download = call->work;
    if (failure || !check_edition(download, result, &download->err) ||
        !result_check_final(result, &download->err)) {
        outputs_fail(call, failure ?: &download->err);
        return;
    }
    if (!choose_stretch(call, result)) {
        return;
    }
    if (json_array_size(result->outcome.outputs) == 0) {
        start_stream(call);
        return;
    }
    download->key = outputs_key((struct attempt){call->project, call->id, result->token});
    pool_run(call->services->pool, open_archive, on_opened, call);
}

void outputs_send_shared(struct call *call, const char *edition)
{
    struct download *download = call_start_work(call, sizeof *download, clear_download);
    g_strlcpy(download->shared.text, edition, sizeof download->shared.text);
    if (call_reserve(call, 2 * CHUNK_BYTES + (*edition ? SPARED_BYTES : 0), &download->err)) {
        call_reserve_only(call, 2 * CHUNK_BYTES);
        outcomes_find(call, on_job);
    } else {
        outputs_fail(call, &download->err);
    }
}

void outputs_send(struct call *call)
{
    outputs_send_shared(call, "");
}
