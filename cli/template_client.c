#include "cli/template_client.h"

#include <fcntl.h>

#include "cli/upload.h"
#include "lib/base/cleanup.h"
#include "lib/tar/stream.h"

static json_t *ask(struct api *api, const char *method, const char *path, const json_t *body,
                   struct error *err)
{
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    return api_call_patiently(api, method, path, body, &reply, err) ? json_incref(reply.json)
                                                                    : NULL;
}

json_t *template_find(struct api *api, const char *id, struct error *err)
{
    g_autofree char *escaped = g_uri_escape_string(id, NULL, false);
    g_autofree char *path = g_strconcat("/v1/templates/", escaped, NULL);
    return ask(api, "GET", path, NULL, err);
}

json_t *template_make(struct api *api, const json_t *order, struct error *err)
{
    return ask(api, "POST", "/v1/templates", order, err);
}

bool template_find_step(struct api *api, const char *step, json_t **found, struct error *err)
{
    g_autofree char *id = g_strconcat("step:", step, NULL);
    *found = template_find(api, id, err);
    return *found || err->kind == ERROR_NOT_FOUND;
}

int template_scratch_file(struct error *err)
{
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "mayfly-XXXXXX", NULL);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0) {
        error_record_errno(err, "make a file in %s (see TMPDIR)", g_get_tmp_dir());
    } else {
        unlink(path);
    }
    return fd;
}

json_t *template_upload(struct api *api, int fd, const char *label, struct error *err)
{
    lseek(fd, 0, SEEK_SET);
    /* zstd's first bytes are not UTF-8, so it is never taken for text. */
    json_auto_t *source = upload_stream(&(struct uploader){.api = api}, fd, label, err);
    return json_incref(json_object_get(source, "blob"));
}

json_t *template_make_empty(struct api *api, struct error *err)
{
    AUTO_CLOSE int fd = template_scratch_file(err);
    CLEANUP(tar_writer_drop) struct tar_writer *writer = tar_writer_new(byte_sink_of(&fd), true);
    json_t *blob = fd >= 0 && tar_writer_finish(writer, err)
                       ? template_upload(api, fd, "an empty layer", err)
                       : NULL;
    json_auto_t *order = blob ? json_pack("{s[o]}", "layers", blob) : NULL;
    return order ? template_make(api, order, err) : NULL;
}
