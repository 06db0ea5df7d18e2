/* /v1/sandboxes/{id}/files, entries, folders, move, archive and watch */
#include <sys/stat.h>

#include "dispatcher/api/parameters.h"
#include "dispatcher/api/routes.h"
#include "dispatcher/live/files_upload.h"

/* JSON cannot hold a name that is not UTF-8, and this is how a query can give it again. */
static json_t *escaped_if_odd(const char *path)
{
    g_autofree char *escaped =
        g_utf8_validate(path, -1, NULL) ? NULL : g_uri_escape_string(path, "/", false);
    return escaped ? json_string(escaped) : NULL;
}

static json_t *describe(const struct file_facts *facts)
{
    static const char *const types[FILE_HARD_LINK + 1] = {
        [FILE_REGULAR] = "file", [FILE_FOLDER] = "folder", [FILE_LINK] = "link"};
    g_autofree char *mode = g_strdup_printf("%04o", facts->mode & ALLPERMS);
    return json_pack("{so so so* ss sI ss so so so so? ss*}", "name", files_name(facts), "path",
                     files_text(facts->path), "escaped_path", escaped_if_odd(facts->path), "type",
                     types[facts->type] ?: "other", "size", (json_int_t)facts->size, "mode", mode,
                     "owner", files_text(facts->owner), "group", files_text(facts->group),
                     "modified_at", files_modified_at(facts), "target",
                     facts->type == FILE_LINK ? files_text(facts->target) : NULL, "target_type",
                     facts->resolved && *facts->resolved ? types[facts->resolved_type] ?: "other"
                                                         : NULL);
}

static bool take_entry(struct errand *errand, const struct file_frame *frame, struct error *err)
{
    if (!errand_expect(frame->kind == FILE_FRAME_FACTS && errand->frames == 0, err)) {
        return false;
    }
    errand_add_json(errand, "", describe(&frame->facts));
    return true;
}

static const struct errand_form entry_form = {"application/json", .take = take_entry,
                                              .needs_frame = true, .ending = "\n"};

static bool take_member(struct errand *errand, const struct file_frame *frame, struct error *err)
{
    if (!errand_expect(frame->kind == FILE_FRAME_FACTS, err)) {
        return false;
    }
    const char *prefix = errand->frames == 0 ? "{\"entry\":" : errand->frames == 1 ? "" : ",";
    errand_add_json(errand, prefix, describe(&frame->facts));
    g_string_append(errand->text, errand->frames == 0 ? ",\"entries\":[" : "");
    return true;
}

static const struct errand_form listing_form = {"application/json", .take = take_member,
                                                .needs_frame = true, .ending = "]}\n"};

static bool take_change(struct errand *errand, const struct file_frame *frame, struct error *err)
{
    static const char *const changes[] = {
        [FILE_CREATED] = "created",
        [FILE_WRITTEN] = "written",
        [FILE_REMOVED] = "removed",
        [FILE_RENAMED] = "renamed",
        [FILE_ATTRIBUTES_CHANGED] = "attributes",
        [FILE_CHANGES_LOST] = "lost",
    };
    if (!errand_expect(frame->kind == (errand->frames ? FILE_FRAME_CHANGE : FILE_FRAME_FACTS),
                       err)) {
        return false;
    }
    json_t *entry = frame->facts.type == FILE_ABSENT ? NULL : describe(&frame->facts);
    errand_add_json(errand, "",
                    errand->frames == 0
                        ? json_pack("{so?}", "watching", entry)
                        : json_pack("{ss so so?}", "change", changes[frame->change], "name",
                                    files_text(frame->name), "entry", entry));
    return true;
}

static const struct errand_form watch_form = {"application/jsonl", .take = take_change,
                                              .is_lines = true};

static struct errand_request request_of(const struct call *call, const char *verb)
{
    return (struct errand_request){verb, http_request_parameter(call->request, "user"),
                                   .peeks = !parameter_value(call, "wake"),
                                   .order.path = http_request_parameter(call->request, "path")};
}

void sandbox_files_read(struct call *call)
{
    files_download(call, request_of(call, NULL), "application/octet-stream");
}

void sandbox_files_write(struct call *call)
{
    const char *text = http_request_parameter(call->request, "mode");
    guint64 mode = FILE_MODE_USUAL;
    if (text && !g_ascii_string_to_unsigned(text, 8, 0, ALLPERMS, &mode, NULL)) {
        call_fail_at_field(call, (struct error){ERROR_INVALID, .field = "mode",
                                                .message = "must be octal, as 0644"});
        return;
    }
    struct errand_request request = request_of(call, NULL);
    files_upload(call, request, &entry_form, UPLOAD_BYTES,
                 &(struct file_facts){.mode = (uint32_t)mode, .path = request.order.path});
}

static void change_path(struct call *call, const char *verb)
{
    struct errand_request request = request_of(call, verb);
    request.order.other = http_request_parameter(call->request, "to");
    errand_start(call, &request, &entry_form);
}

void sandbox_files_remove(struct call *call)
{
    change_path(call, "mayfly:remove");
}

void sandbox_files_make_folder(struct call *call)
{
    call->status = 201;
    change_path(call, "mayfly:make-folder");
}

void sandbox_files_move(struct call *call)
{
    change_path(call, "mayfly:move");
}

void sandbox_files_list(struct call *call)
{
    int64_t depth = parameter_value(call, "depth");
    struct errand_request request = request_of(call, depth == 0 ? "mayfly:stat" : "mayfly:list");
    request.order.depth = depth;
    errand_start(call, &request, &listing_form);
}

void sandbox_files_pack(struct call *call)
{
    files_download_tar(call, request_of(call, NULL));
}

void sandbox_files_unpack(struct call *call)
{
    files_upload(call, request_of(call, NULL), &entry_form, UPLOAD_TAR, &(struct file_facts){0});
}

void sandbox_files_watch(struct call *call)
{
    struct errand_request request = request_of(call, "mayfly:watch");
    request.order.depth = parameter_value(call, "recursive") ? INT64_MAX : 1;
    errand_start(call, &request, &watch_form);
}
