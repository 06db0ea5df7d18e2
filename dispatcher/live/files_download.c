/* Files on their way out of a sandbox. */
#include <inttypes.h>
#include <sys/stat.h>

#include "dispatcher/live/files.h"
#include "lib/base/cleanup.h"
#include "lib/base/units.h"
#include "lib/tar/stream.h"

/* A regular file whose frames are coming. */
struct passage {
    bool is_open;
    int64_t due;
};

/* Checks that data and seals come where they are due, and the facts of the next file after that. */
static bool passage_take(struct passage *passage, const struct file_frame *frame, struct error *err)
{
    bool was_open = passage->is_open;
    if (frame->kind == FILE_FRAME_DATA) {
        passage->due -= (int64_t)frame->data.left;
        return errand_expect(was_open && passage->due >= 0, err);
    }
    if (frame->kind == FILE_FRAME_SEAL) {
        passage->is_open = false;
        return errand_expect(was_open && passage->due == 0, err);
    }
    *passage = (struct passage){frame->facts.type == FILE_REGULAR, frame->facts.size};
    return errand_expect(frame->kind == FILE_FRAME_FACTS && !was_open, err);
}

static void ask_for(struct errand *errand, int64_t offset, int64_t length)
{
    errand_put(errand, &(struct file_frame){FILE_FRAME_ORDER,
                                            .order = {.offset = offset, .length = length}});
    errand_put_end(errand);
}

static bool choose_range(struct errand *errand, const struct file_facts *facts, struct error *err)
{
    struct http_request *request = errand->call->request;
    g_autofree char *tag =
        g_strdup_printf("\"%" PRIx64 "-%" PRIx64 "\"", facts->modified_ms, facts->size);
    bool is_same = g_str_equal(http_request_header(request, "If-Range") ?: tag, tag);
    struct http_range range =
        http_range_parse(is_same ? http_request_header(request, "Range") : NULL, facts->size);
    http_request_add_header(request, "ETag", tag);
    http_request_add_header(request, "Accept-Ranges", "bytes");
    if (range.kind != HTTP_RANGE_WHOLE) {
        http_request_add_header(request, "Content-Range", range.content_range);
        errand->call->status = range.kind == HTTP_RANGE_PART ? 206 : 416;
    }
    ask_for(errand, range.offset, range.length);
    errand->length = ((struct passage *)errand->state)->due = range.length;
    return range.kind != HTTP_RANGE_UNSATISFIABLE ||
           error_set(err, ERROR_INVALID, "the file has %" PRId64 " bytes", facts->size);
}

static bool take_file(struct errand *errand, const struct file_frame *frame, struct error *err)
{
    struct passage *passage = errand->state;
    if (!passage_take(passage, frame, err)) {
        return false;
    }
    if (frame->kind == FILE_FRAME_DATA) {
        errand_add_data(errand, frame->data);
    }
    return frame->kind != FILE_FRAME_FACTS ||
           (errand_expect(errand->frames == 0 && passage->is_open, err) &&
            choose_range(errand, &frame->facts, err));
}

static bool finish_file(struct errand *errand, struct error *err)
{
    const struct passage *passage = errand->state;
    return errand_expect(!passage->is_open, err);
}

void files_download(struct call *call, struct errand_request request, const char *content_type)
{
    static const struct errand_form form = {.state_size = sizeof(struct passage),
                                            .take = take_file,
                                            .finish = finish_file,
                                            .needs_frame = true};
    request.verb = "mayfly:read";
    struct errand *errand = errand_start(call, &request, &form);
    if (!errand) {
        return;
    }
    errand->content_type = content_type;
    /* Only a range has to wait for the size. */
    if (!http_request_header(call->request, "Range")) {
        ask_for(errand, 0, INT64_MAX);
    }
}

/* The archive is written here, so it is sound whatever the sandbox says. */
struct packing {
    struct passage passage;
    struct tar_writer *writer;
};

static void clear_packing(void *state)
{
    tar_writer_drop(&((struct packing *)state)->writer);
}

static bool add_to_answer(void *errand, const void *data, size_t size, struct error *err)
{
    (void)err;
    g_string_append_len(((struct errand *)errand)->text, data, (gssize)size);
    return true;
}

static bool begin_member(struct tar_writer *writer, const struct file_facts *facts,
                         struct error *err)
{
    static const unsigned types[FILE_HARD_LINK + 1] = {
        [FILE_REGULAR] = AE_IFREG, [FILE_FOLDER] = AE_IFDIR, [FILE_LINK] = AE_IFLNK};
    g_autofree char *name = tar_clean_name(facts->path, err);
    if (!errand_expect(name && *name && types[facts->type], err)) {
        return false;
    }
    CLEANUP(tar_member_drop) struct archive_entry *member = archive_entry_new();
    archive_entry_copy_pathname(member, name);
    archive_entry_set_mode(member, types[facts->type] | (facts->mode & ACCESSPERMS));
    archive_entry_set_size(member, facts->type == FILE_REGULAR ? facts->size : 0);
    archive_entry_set_mtime(member, facts->modified_ms / SECOND_MS, 0);
    archive_entry_copy_symlink(member, facts->type == FILE_LINK ? facts->target : NULL);
    return tar_writer_begin(writer, member, err);
}

static bool take_member(struct errand *errand, const struct file_frame *frame, struct error *err)
{
    struct packing *packing = errand->state;
    if (errand->frames == 0) {
        packing->writer = tar_writer_new((struct byte_sink){add_to_answer, errand}, false);
        return errand_expect(frame->facts.type == FILE_FOLDER, err);
    }
    if (!passage_take(&packing->passage, frame, err)) {
        return false;
    }
    return frame->kind == FILE_FRAME_FACTS
               ? begin_member(packing->writer, &frame->facts, err)
               : frame->kind == FILE_FRAME_SEAL ||
                     tar_writer_put(packing->writer, frame->data.next, frame->data.left, err);
}

static bool finish_tar(struct errand *errand, struct error *err)
{
    struct packing *packing = errand->state;
    return errand_expect(!packing->passage.is_open, err) && tar_writer_finish(packing->writer, err);
}

void files_download_tar(struct call *call, struct errand_request request)
{
    static const struct errand_form form = {"application/x-tar",  sizeof(struct packing),
                                            clear_packing,        take_member,
                                            .finish = finish_tar, .needs_frame = true};
    request.verb = "mayfly:pack";
    errand_start(call, &request, &form);
}
