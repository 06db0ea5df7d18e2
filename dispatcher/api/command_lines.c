/* A command's output as JSON Lines. The answer starts with the first, so a refusal has a status. */
#include "dispatcher/api/commands.h"
#include "lib/base/clock.h"

#define KEEP_ALIVE_MS (15 * SECOND_MS)

/* Small pieces are sent together, up to about this. */
#define CHUNK_BYTES ((size_t)64 * 1024)

struct lines {
    struct stream *stream;
    GString *unsent;
    bool is_sending; /* until the next pull */
    bool is_over;    /* the last line has been put */
};

static void clear_lines(void *work)
{
    struct lines *lines = work;
    stream_close(lines->stream, NULL);
    g_string_free(lines->unsent, true);
}

static void put_line(struct lines *lines, json_t *object)
{
    g_autofree char *text = json_dumps(object, JSON_COMPACT);
    json_decref(object);
    g_string_append_c(g_string_append(lines->unsent, text), '\n');
}

static void put_end(struct lines *lines, const struct error *err)
{
    if (err) {
        g_autofree char *message = g_utf8_make_valid(err->message, -1);
        put_line(lines, json_pack("{s{ss ss}}", "error", "code", error_code(err->kind), "message",
                                  message));
    }
    lines->is_over = true;
}

static void put_piece(const struct call *call, const struct piece *piece)
{
    struct lines *lines = call->work;
    if (piece->kind == PIECE_NOTE) {
        put_line(lines, json_object_get(piece->note, "skipped")
                            ? json_incref(piece->note)
                            : json_pack("{sO}", "command", command_censor(call, piece->note)));
    } else if (piece->bytes) {
        g_autofree char *text =
            g_base64_encode(g_bytes_get_data(piece->bytes, NULL), g_bytes_get_size(piece->bytes));
        g_string_append(lines->unsent,
                        piece->kind == PIECE_BYTES ? "{\"stdout\":\"" : "{\"stderr\":\"");
        g_string_append(g_string_append(lines->unsent, text), "\"}\n");
    } else if (piece->kind == PIECE_CLOSED) {
        put_end(lines, piece->err);
    }
}

static void advance(void *context);

static void on_pull(struct http_request *request, const struct error *err, void *context)
{
    (void)request;
    struct call *call = context;
    ((struct lines *)call->work)->is_sending = false;
    if (err) {
        call_end(call);
    } else {
        advance(call);
    }
}

static void send_unsent(struct call *call)
{
    struct lines *lines = call->work;
    lines->is_sending = true;
    if (call->is_streaming) {
        g_autoptr(GBytes) chunk = g_string_free_to_bytes(lines->unsent);
        lines->unsent = g_string_new("");
        http_request_send(call->request, chunk);
    } else {
        http_request_add_header(call->request, "X-Accel-Buffering", "no"); /* for nginx */
        call_stream(call, "application/jsonl", HTTP_LENGTH_UNKNOWN, on_pull);
    }
}

static void advance(void *context)
{
    struct call *call = context;
    struct lines *lines = call->work;
    if (lines->is_sending) {
        return;
    }
    struct piece piece;
    while (!lines->is_over && lines->unsent->len < CHUNK_BYTES &&
           stream_take(lines->stream, &piece)) {
        if (piece.err && !call->is_streaming && lines->unsent->len == 0) {
            struct error err = *piece.err;
            call_fail(call, &err);
            return;
        }
        put_piece(call, &piece);
    }
    if (lines->unsent->len > 0) {
        send_unsent(call);
    } else if (lines->is_over) {
        call_end(call);
    }
}

static call_step on_woken;

static void doze(struct call *call)
{
    call->deadline_ms = clock_boot_ms() + KEEP_ALIVE_MS;
    call_sleep(call, on_woken);
}

static void on_woken(struct call *call)
{
    struct lines *lines = call->work;
    if (call->services->is_stopping || http_request_is_closed(call->request)) {
        call_fail(call, &(struct error){ERROR_UNAVAILABLE, .message = "the connection is closing"});
        return;
    }
    doze(call);
    if (call->is_streaming && !lines->is_sending) {
        put_line(lines, json_object());
        advance(call);
    }
}

void command_send_lines(struct call *call, struct stream *stream)
{
    struct lines *lines = call_start_work(call, sizeof *lines, clear_lines);
    *lines = (struct lines){stream, .unsent = g_string_new("")};
    call_watch(call, "command");
    doze(call);
    stream_watch(stream, advance, call);
}
