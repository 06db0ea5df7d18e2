/* A command's record as one answer, with the end of its output if the call waits for it. */
#include "dispatcher/api/commands.h"
#include "schemas/result.h"

#define TAIL_BYTES ((size_t)1024 * 1024)

/* What a byte of a tail can grow to: as UTF-8, as JSON, and in the answer. */
#define MEMORY_PER_BYTE 8

struct gathering {
    struct stream *stream;
    void (*fail)(struct call *call, const struct error *err);
    json_t *record;
    bool has_wait;
    bool has_failed;             /* and so the call is in other hands */
    GString *tails[LOG_STREAMS]; /* up to twice TAIL_BYTES */
    bool is_truncated;
};

static void clear_gathering(void *work)
{
    struct gathering *gathering = work;
    stream_close(gathering->stream, NULL);
    json_decref(gathering->record);
    for (enum log_stream log = 0; log < LOG_STREAMS; log++) {
        g_string_free(gathering->tails[log], true);
    }
}

static void cut_tail(struct gathering *gathering, enum log_stream log)
{
    GString *tail = gathering->tails[log];
    if (tail->len > TAIL_BYTES) {
        g_string_erase(tail, 0, (gssize)(tail->len - TAIL_BYTES));
        gathering->is_truncated = true;
    }
}

static void reply(struct call *call)
{
    struct gathering *gathering = call->work;
    json_t *record = command_censor(call, json_incref(gathering->record));
    for (enum log_stream log = 0; gathering->has_wait && log < LOG_STREAMS; log++) {
        cut_tail(gathering, log);
        const GString *tail = gathering->tails[log];
        g_autofree char *text = g_utf8_make_valid(tail->str, (gssize)tail->len);
        json_object_set_new(record, log_stream_names[log], json_string_nocheck(text));
    }
    if (gathering->has_wait) {
        json_object_set_new(record, "truncated", json_boolean(gathering->is_truncated));
    }
    call_reply(call, record);
}

static bool keep_bytes(struct call *call, const struct piece *piece, struct error *err)
{
    struct gathering *gathering = call->work;
    enum log_stream log = piece->kind == PIECE_BYTES ? LOG_STDOUT : LOG_STDERR;
    GString *tail = gathering->tails[log];
    size_t size = g_bytes_get_size(piece->bytes);
    size_t growth = tail->len < TAIL_BYTES ? size : 0;
    g_string_append_len(tail, g_bytes_get_data(piece->bytes, NULL), (gssize)size);
    if (tail->len > 2 * TAIL_BYTES) {
        cut_tail(gathering, log);
    }
    return call_reserve(call, (int64_t)growth * MEMORY_PER_BYTE, err);
}

static void keep_note(struct gathering *gathering, json_t *note)
{
    if (json_object_get(note, "skipped")) {
        gathering->is_truncated = true;
    } else {
        json_decref(gathering->record);
        gathering->record = json_incref(note);
    }
}

static void on_stirred(void *context)
{
    struct call *call = context;
    struct gathering *gathering = call->work;
    struct error err;
    for (struct piece piece; stream_take(gathering->stream, &piece);) {
        if (piece.err) {
            err = *piece.err;
            stream_watch(gathering->stream, NULL, NULL);
            gathering->has_failed = true;
            gathering->fail(call, &err);
            return;
        }
        if (piece.bytes && !keep_bytes(call, &piece, &err)) {
            call_fail(call, &err);
            return;
        }
        if (piece.note) {
            keep_note(gathering, piece.note);
        }
    }
    if (gathering->record && (stream_is_closed(gathering->stream) || !call_may_wait(call))) {
        reply(call);
    } else if (http_request_is_closed(call->request) || stream_is_closed(gathering->stream)) {
        call_fail(call, &(struct error){ERROR_UNAVAILABLE, .message = "the connection has closed"});
    }
}

static void on_woken(struct call *call)
{
    if (((struct gathering *)call->work)->has_failed) {
        return;
    }
    if (call_may_wait(call)) {
        call_sleep(call, on_woken);
    } else {
        on_stirred(call);
    }
}

void command_send_result(struct call *call, struct stream *stream,
                         void (*fail)(struct call *call, const struct error *err))
{
    struct gathering *gathering = call_start_work(call, sizeof *gathering, clear_gathering);
    *gathering = (struct gathering){stream, fail, .has_wait = call->deadline_ms > 0,
                                    .tails = {g_string_new(""), g_string_new("")}};
    if (gathering->has_wait) {
        call_watch(call, "command");
        call_sleep(call, on_woken);
    }
    stream_watch(stream, on_stirred, call);
}
