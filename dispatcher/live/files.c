#include "dispatcher/live/files.h"

#include <errno.h>
#include <string.h>

#include "dispatcher/live/files_upload.h"
#include "dispatcher/live/reach.h"
#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/loop/alarm.h"

#define BATCH_BYTES ((size_t)(64 * KIB))
#define UPLOAD_ANSWER_MAX_BYTES ((size_t)(8 * MIB))
#define STREAMING_BYTES MIB /* set aside for a long answer */
#define QUIET_MS (20 * SECOND_MS)
#define TIDYING_MS (10 * SECOND_MS)
#define LAST_TIME_MS INT64_C(253402300799999) /* the end of 9999 */

static void put_frame(struct stream *stream, const struct file_frame *frame)
{
    CLEANUP(buffer_clear) struct buffer out = {0};
    file_frame_put(&out, frame);
    stream_put_bytes(stream, PIECE_BYTES, buffer_bytes(&out), buffer_size(&out));
    if (frame->data.left > 0) {
        stream_put_bytes(stream, PIECE_BYTES, frame->data.next, frame->data.left);
    }
}

bool files_check_path(const char *path, struct error *err)
{
    return strlen(path ?: "") <= FILE_PATH_MAX ||
           error_set(err, ERROR_INVALID, "a path is longer than %d bytes", FILE_PATH_MAX);
}

struct stream *errand_open(struct call *call, const struct errand_request *request,
                           struct error *err)
{
    if (!files_check_path(request->order.path, err) ||
        !files_check_path(request->order.other, err)) {
        return NULL;
    }
    json_t *note = json_pack("{ss s[ss*] so*}", "op", "errand", "argv", request->verb,
                             request->is_mighty ? FILE_ERRAND_MIGHTY : NULL, "user",
                             request->user ? files_text(request->user) : NULL);
    struct stream *stream =
        (request->peeks ? reach_peek : reach_open)(call->services, call->project, call->id, note);
    put_frame(stream, &(struct file_frame){FILE_FRAME_ORDER, .order = request->order});
    return stream;
}

static void errand_clear(void *work)
{
    struct errand *errand = work;
    upload_feed_free(errand->feed);
    if (errand->form->clear_state) {
        errand->form->clear_state(errand->state);
    }
    g_free(errand->state);
    g_string_free(errand->text, true);
    stream_close(errand->stream, NULL);
    file_decoder_clear(&errand->decoder);
    g_bytes_unref(errand->piece);
    g_bytes_unref(errand->chunk);
    alarm_free(errand->alarm);
}

/* Taking what the sandbox says. */

static bool take_end(struct errand *errand, const struct error *failure, struct error *err)
{
    const struct errand_form *form = errand->form;
    errand->is_over = true;
    if (failure && failure->errnum == ENOENT && errand->frames == 0 && form->if_missing) {
        g_string_append(errand->text, form->if_missing);
        return true;
    }
    if (failure) {
        *err = *failure;
        return false;
    }
    bool is_whole =
        file_decoder_is_idle(&errand->decoder) && (errand->frames || !form->needs_frame);
    if (!errand_expect(is_whole, err) || (form->finish && !form->finish(errand, err))) {
        return false;
    }
    g_string_append(errand->text, form->ending ?: "");
    return true;
}

static bool take_frame(struct errand *errand, struct error *err)
{
    struct file_frame frame;
    if (!file_decoder_next(&errand->decoder, &errand->unread, &frame, err)) {
        return errand_expect(false, err);
    }
    if (frame.kind != 0 && !errand->form->take(errand, &frame, err)) {
        return false;
    }
    errand->frames += frame.kind != 0;
    return true;
}

/* An upload's answer cannot begin before its body has ended, so that is kept whole. */
static bool has_batch(const struct errand *errand)
{
    return errand->chunk ||
           errand->text->len >= (errand->feed ? UPLOAD_ANSWER_MAX_BYTES : BATCH_BYTES);
}

static bool take_batch(struct errand *errand, struct error *err)
{
    struct piece piece;
    while (!errand->is_over && !has_batch(errand)) {
        if (errand->unread.left > 0) {
            if (!take_frame(errand, err)) {
                return false;
            }
        } else if (!stream_take(errand->stream, &piece)) {
            break;
        } else if (piece.kind == PIECE_CLOSED) {
            return take_end(errand, piece.err, err);
        } else if (piece.kind == PIECE_BYTES) {
            g_bytes_unref(errand->piece);
            errand->piece = g_bytes_ref(piece.bytes);
            errand->unread.next = g_bytes_get_data(piece.bytes, &errand->unread.left);
        }
    }
    return true;
}

/* Answering. */

static void fail(struct errand *errand, struct error err)
{
    struct call *call = errand->call;
    if (!call->is_streaming && err.errnum == ENOSPC) {
        error_record_context(&err, "the sandbox's disk is full; raise limits.disk");
        call_refuse(call, 507, "disk_full", &err);
    } else if (call->status == 416) {
        call_refuse(call, 416, "bad_range", &err);
    } else {
        call_fail(call, &err);
    }
}

static void send_batch(struct errand *errand)
{
    g_autoptr(GBytes) chunk = g_steal_pointer(&errand->chunk);
    if (!chunk) {
        chunk = g_string_free_to_bytes(errand->text);
        errand->text = g_string_new("");
    }
    errand->is_pulled = false;
    http_request_send(errand->call->request, chunk);
    if (errand->form->is_lines) {
        alarm_set(errand->alarm, QUIET_MS);
    }
}

static void continue_stream(struct errand *errand)
{
    struct error err;
    if (!take_batch(errand, &err)) {
        if (!errand->form->is_lines) {
            fail(errand, err);
            return;
        }
        errand->is_over = true;
        errand_add_json(errand, "",
                        json_pack("{s{ss so}}", "error", "code", error_code(err.kind), "message",
                                  files_text(err.message)));
    }
    if (errand->chunk || errand->text->len > 0) {
        send_batch(errand);
    } else if (errand->is_over) {
        call_end(errand->call);
    }
}

static void on_pull(struct http_request *request, const struct error *err, void *context)
{
    (void)request;
    struct call *call = context;
    struct errand *errand = call->work;
    errand->is_pulled = true;
    if (err) {
        call_end(call);
    } else {
        continue_stream(errand);
    }
}

static bool start_stream(struct errand *errand, struct error *err)
{
    if (errand->feed) {
        return error_set(err, ERROR_TOO_LARGE, "too many files in one request");
    }
    if (!errand->form->is_lines && !call_reserve(errand->call, STREAMING_BYTES, err)) {
        return false;
    }
    call_stream(errand->call, errand->content_type, errand->length, on_pull);
    return true;
}

static void begin_answer(struct errand *errand)
{
    struct error err;
    bool is_well = take_batch(errand, &err);
    if (is_well && errand->is_over) {
        call_reply_bytes(errand->call, errand->content_type, errand->text->str, errand->text->len);
        return;
    }
    bool is_due = has_batch(errand) || (errand->form->is_lines && errand->text->len > 0);
    if (!is_well || (is_due && !start_stream(errand, &err))) {
        fail(errand, err);
    } else if (errand->feed) {
        upload_feed_resume(errand->feed);
    }
}

static void await_tidying(struct errand *errand)
{
    struct piece piece = {0};
    while (piece.kind != PIECE_CLOSED && stream_take(errand->stream, &piece)) {
    }
    if (piece.kind == PIECE_CLOSED) {
        fail(errand, errand->failure);
    }
}

static void on_stirred(void *context)
{
    struct errand *errand = context;
    if (errand->failure.kind != 0) {
        await_tidying(errand);
    } else if (!errand->call->is_streaming) {
        begin_answer(errand);
    } else if (errand->is_pulled) {
        continue_stream(errand);
    }
}

static void on_alarm(void *context)
{
    struct errand *errand = context;
    if (errand->failure.kind != 0) {
        fail(errand, errand->failure);
    } else if (errand->is_pulled) {
        errand_add_json(errand, "", json_object());
        send_batch(errand);
    }
}

/* Killed at once, it could leave a draft behind, or half of a move. */
void errand_give_up(struct errand *errand, const struct error *err)
{
    if (errand->failure.kind == 0) {
        errand->failure = *err;
        errand_put_end(errand);
        alarm_set(errand->alarm, TIDYING_MS);
    }
}

static void on_close(struct http_request *request, void *context)
{
    (void)request;
    struct errand *errand = context;
    if (errand->call->is_streaming) {
        call_end(errand->call);
    } else {
        errand_give_up(errand,
                       &(struct error){ERROR_UNAVAILABLE, .message = "the client has gone"});
    }
}

struct errand *errand_start(struct call *call, const struct errand_request *request,
                            const struct errand_form *form)
{
    struct error err;
    struct stream *stream =
        call_reserve(call, BATCH_BYTES, &err) ? errand_open(call, request, &err) : NULL;
    if (!stream) {
        call_fail(call, &err);
        return NULL;
    }
    struct errand *errand = call_start_work(call, sizeof *errand, errand_clear);
    *errand = (struct errand){
        .call = call,
        .form = form,
        .state = g_malloc0(form->state_size),
        .text = g_string_new(form->opening),
        .content_type = form->content_type,
        .length = HTTP_LENGTH_UNKNOWN,
        .stream = stream,
        .alarm = alarm_new(call->services->base, on_alarm, errand),
    };
    stream_watch(stream, on_stirred, errand);
    http_request_on_close(call->request, on_close, errand);
    return errand;
}

/* For forms. */

void errand_add_json(struct errand *errand, const char *prefix, json_t *value)
{
    g_autofree char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(value);
    g_string_append(g_string_append(errand->text, prefix), text);
    g_string_append(errand->text, errand->form->is_lines ? "\n" : "");
}

void errand_add_data(struct errand *errand, struct cursor data)
{
    if (errand->text->len > 0 || data.left < BATCH_BYTES / 2 || !errand->call->is_streaming) {
        g_string_append_len(errand->text, (const char *)data.next, (gssize)data.left);
        return;
    }
    const uint8_t *start = g_bytes_get_data(errand->piece, NULL);
    errand->chunk = g_bytes_new_from_bytes(errand->piece, (size_t)(data.next - start), data.left);
}

void errand_put(struct errand *errand, const struct file_frame *frame)
{
    if (!errand->has_put_end) {
        put_frame(errand->stream, frame);
    }
}

void errand_put_end(struct errand *errand)
{
    if (!errand->has_put_end) {
        errand->has_put_end = true;
        stream_put_end(errand->stream);
    }
}

bool errand_expect(bool holds, struct error *err)
{
    return holds || error_set(err, ERROR_CONFLICT, "the sandbox's answer makes no sense");
}

json_t *files_text(const char *bytes)
{
    g_autofree char *text = g_utf8_make_valid(bytes, -1);
    return json_string(text);
}

json_t *files_name(const struct file_facts *facts)
{
    g_autofree char *name = g_path_get_basename(facts->path);
    return files_text(name);
}

json_t *files_modified_at(const struct file_facts *facts)
{
    return json_string(clock_format(CLAMP(facts->modified_ms, 0, LAST_TIME_MS)).text);
}
