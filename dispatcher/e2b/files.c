/* GET and POST /files. As in envd, permissions hold neither back. */
#include <string.h>

#include "dispatcher/e2b/envd.h"
#include "dispatcher/e2b/filesystem.h"
#include "dispatcher/e2b/routes.h"
#include "dispatcher/e2b/signature.h"
#include "dispatcher/live/files_upload.h"
#include "lib/base/cleanup.h"
#include "lib/http/media_type.h"

#define METADATA_HEADER "X-Metadata-"

/* ext4 keeps a file's attributes in one block, in which each costs a little more than its text. */
#define METADATA_NAME_MAX 246
#define METADATA_OVERHEAD 32
#define METADATA_MAX 4000

/* A signature covers `username`, so a header must not name another user in its place. */
static char *user_of(const struct call *call)
{
    const char *name = http_request_parameter(call->request, "username") ?: "";
    return http_request_header(call->request, "X-Access-Token") || *name ? envd_user(call) : NULL;
}

static void download(struct call *call)
{
    g_autofree char *user = user_of(call);
    const char *path = http_request_parameter(call->request, "path") ?: "";
    files_download(call, (struct errand_request){NULL, user, .is_mighty = true, .order.path = path},
                   media_type_of(path));
}

void envd_files_read(struct call *call)
{
    signature_admit(call, "read", download);
}

static bool read_metadata(const struct call *call, struct buffer *pairs, struct error *err)
{
    size_t count = 0, cost = 0;
    const struct http_pair *headers = http_request_headers(call->request, &count);
    for (size_t i = 0; i < count; i++) {
        if (g_ascii_strncasecmp(headers[i].name, METADATA_HEADER, strlen(METADATA_HEADER)) != 0) {
            continue;
        }
        g_autofree char *name = g_ascii_strdown(headers[i].name + strlen(METADATA_HEADER), -1);
        cost += strlen(name) + strlen(headers[i].value) + METADATA_OVERHEAD;
        if (!*name || strlen(name) > METADATA_NAME_MAX || cost > METADATA_MAX) {
            return error_set(err, ERROR_INVALID,
                             "metadata has names of 1 to %d bytes, and %d bytes in all, of which "
                             "each pair takes %d more than its text",
                             METADATA_NAME_MAX, METADATA_MAX, METADATA_OVERHEAD);
        }
        buffer_put_string(pairs, name);
        buffer_put_string(pairs, headers[i].value);
    }
    return true;
}

static bool take_written(struct errand *errand, const struct file_frame *frame, struct error *err)
{
    const struct file_facts *facts = &frame->facts;
    if (!errand_expect(frame->kind == FILE_FRAME_FACTS, err)) {
        return false;
    }
    errand_add_json(errand, errand->frames > 0 ? "," : "",
                    json_pack("{so ss so so*}", "name", files_name(facts), "type", "file", "path",
                              files_text(facts->path), "metadata", filesystem_metadata(facts)));
    return true;
}

static void upload(struct call *call)
{
    static const struct errand_form form = {"application/json", .take = take_written,
                                            .opening = "[", .ending = "]"};
    const char *type = http_request_header(call->request, "Content-Type") ?: "";
    const char *path = http_request_parameter(call->request, "path") ?: "";
    bool is_form = g_ascii_strncasecmp(type, "multipart/", strlen("multipart/")) == 0;
    CLEANUP(buffer_clear) struct buffer metadata = {0};
    struct error err;
    if (!read_metadata(call, &metadata, &err) ||
        !(is_form || *path || error_set(&err, ERROR_INVALID, "give a path, or send a form"))) {
        call_fail(call, &err);
        return;
    }
    g_autofree char *user = user_of(call);
    struct file_facts model = {
        .mode = FILE_MODE_USUAL,
        .path = *path ? path : NULL,
        .metadata = {buffer_bytes(&metadata), .left = buffer_size(&metadata)}};
    files_upload(call, (struct errand_request){.user = user, .is_mighty = true}, &form,
                 is_form ? UPLOAD_FORM : UPLOAD_BYTES, &model);
}

void envd_files_write(struct call *call)
{
    signature_admit(call, "write", upload);
}
