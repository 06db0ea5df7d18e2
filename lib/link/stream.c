#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/link/internal.h"
#include <netinet/in.h>

/* How far a sender that heeds stream_has_room() gets ahead. A piece costs more than its bytes. */
#define WINDOW ((int64_t)512 * 1024)
#define PIECE_COST 128

#define BYTES_PER_PIECE ((size_t)256 * 1024)

/* A piece that has come, and owns its parts. */
struct parcel {
    struct piece piece;
    int64_t cost;
};

static void parcel_free(void *pointer)
{
    struct parcel *parcel = pointer;
    json_decref(parcel->piece.note);
    g_clear_pointer(&parcel->piece.bytes, g_bytes_unref);
    g_free((struct error *)parcel->piece.err);
    g_free(parcel);
}

struct stream *stream_new(struct event_base *base)
{
    struct stream *stream = g_rc_box_new(struct stream);
    *stream = (struct stream){.early.fd = -1, .credit = WINDOW, .base = base};
    return g_rc_box_acquire(stream);
}

static void destroy(void *pointer)
{
    struct stream *stream = pointer;
    g_queue_clear_full(&stream->parcels, parcel_free);
    g_clear_pointer(&stream->taken, parcel_free);
    channel_clear(&stream->early);
}

void stream_let_go(struct stream *stream)
{
    g_rc_box_release_full(stream, destroy);
}

static void stir(const struct stream *stream)
{
    if (stream->stir) {
        alarm_set(stream->stir, 0);
    }
}

void stream_watch(struct stream *stream, void (*stirred)(void *context), void *context)
{
    alarm_free(stream->stir);
    stream->stir = stirred ? alarm_new(stream->base, stirred, context) : NULL;
    stir(stream);
}

/* Sending. */

static void send_frame(struct stream *stream, enum frame_type type, enum task_stream part,
                       const void *payload, size_t size)
{
    if (stream->link) {
        link_send(stream->link, type, stream->id + part, payload, size);
    } else if (!stream->is_hung_up) {
        channel_send(&stream->early, type, part, payload, size);
    }
}

static void send_data(struct stream *stream, enum task_stream part, const void *data, size_t size)
{
    stream->credit -= (int64_t)size + PIECE_COST;
    send_frame(stream, FRAME_DATA, part, data, size);
}

static char *error_encode(const struct error *err)
{
    g_autofree char *field = g_utf8_make_valid(err->field, -1);
    g_autofree char *message = g_utf8_make_valid(err->message, -1);
    json_auto_t *list = json_pack("[iiss]", err->kind, err->errnum, field, message);
    return json_dumps(list, JSON_COMPACT);
}

static void send_close(struct stream *stream, const struct error *err)
{
    AUTO_FREE char *text = err ? error_encode(err) : NULL;
    send_frame(stream, FRAME_DONE, TASK_INPUT, text, text ? strlen(text) : 0);
    stream->is_closed = true;
    if (stream->link) {
        link_drop_stream(stream);
    }
}

bool stream_has_room(const struct stream *stream)
{
    return stream->credit > 0 && !stream->is_hung_up;
}

void stream_put_bytes(struct stream *stream, enum piece_kind kind, const void *data, size_t size)
{
    for (size_t sent = 0; sent < size; sent += BYTES_PER_PIECE) {
        send_data(stream, kind == PIECE_ERRORS ? TASK_ERRORS : TASK_OUTPUT,
                  (const char *)data + sent, MIN(size - sent, BYTES_PER_PIECE));
    }
}

void stream_put_note(struct stream *stream, json_t *note)
{
    static const struct error too_large = {ERROR_TOO_LARGE,
                                           .message = "a message to or from a sandbox is too long"};
    AUTO_FREE char *text = json_dumps(note, JSON_COMPACT);
    json_decref(note);
    if (text && strlen(text) <= STREAM_NOTE_MAX) {
        send_data(stream, TASK_INPUT, text, strlen(text));
    } else {
        send_close(stream, &too_large);
        stream_hang_up(stream, &too_large);
    }
}

void stream_put_end(struct stream *stream)
{
    send_frame(stream, FRAME_END, TASK_INPUT, NULL, 0);
}

void stream_close(struct stream *stream, const struct error *err)
{
    if (stream) {
        g_clear_pointer(&stream->stir, alarm_free);
        send_close(stream, err);
        stream_let_go(stream);
    }
}

/* Receiving. */

static void deliver(struct stream *stream, struct piece piece, int64_t cost)
{
    g_queue_push_tail(&stream->parcels,
                      g_memdup2(&(struct parcel){piece, cost}, sizeof(struct parcel)));
    stir(stream);
}

void stream_hang_up(struct stream *stream, const struct error *why)
{
    if (!stream->is_hung_up) {
        stream->is_hung_up = true;
        deliver(stream, (struct piece){PIECE_CLOSED, .err = g_memdup2(why, sizeof *why)}, 0);
    }
}

void stream_strand(struct stream *stream, const struct error *why)
{
    stream_hang_up(stream, why);
    stream_let_go(stream);
}

static json_t *parse(const struct frame *frame)
{
    return json_loadb((const char *)frame->payload, frame->size, JSON_ALLOW_NUL, NULL);
}

static bool receive_data(struct stream *stream, const struct frame *frame)
{
    struct piece piece = {.kind = frame->stream == stream->id                 ? PIECE_NOTE
                                  : frame->stream == stream->id + TASK_OUTPUT ? PIECE_BYTES
                                                                              : PIECE_ERRORS};
    if (piece.kind == PIECE_NOTE) {
        piece.note = parse(frame);
    } else if (frame->size > 0) {
        piece.bytes = g_bytes_new(frame->payload, frame->size);
    }
    if (piece.note || piece.bytes) {
        deliver(stream, piece, (int64_t)frame->size + PIECE_COST);
    }
    return piece.note || piece.bytes;
}

static bool receive_credit(struct stream *stream, const struct frame *frame)
{
    struct cursor in = frame_cursor(frame);
    stream->credit += cursor_u32(&in);
    stir(stream);
    return cursor_finished(&in) && stream->credit <= WINDOW;
}

static bool receive_close(struct stream *stream, const struct frame *frame)
{
    json_auto_t *list = frame->size > 0 ? parse(frame) : NULL;
    int kind = ERROR_SYSTEM;
    const char *field = "";
    const char *message = "";
    struct error why = {0};
    if (frame->size > 0 && (json_unpack(list, "[iiss]", &kind, &why.errnum, &field, &message) < 0 ||
                            kind < ERROR_INVALID || kind > ERROR_SYSTEM)) {
        return false;
    }
    why.kind = (enum error_kind)kind;
    g_strlcpy(why.field, field, sizeof why.field);
    g_strlcpy(why.message, message, sizeof why.message);
    stream_hang_up(stream, list ? &why : NULL);
    link_drop_stream(stream);
    return true;
}

bool stream_receive(struct stream *stream, const struct frame *frame)
{
    switch (frame->type) {
    case FRAME_DATA:
        return receive_data(stream, frame);
    case FRAME_CREDIT:
        return receive_credit(stream, frame);
    case FRAME_DONE:
        return receive_close(stream, frame);
    case FRAME_END:
        deliver(stream, (struct piece){.kind = PIECE_END}, 0);
        return true;
    default:
        return false;
    }
}

bool stream_is_closed(const struct stream *stream)
{
    return stream->is_hung_up;
}

bool stream_take(struct stream *stream, struct piece *piece)
{
    g_clear_pointer(&stream->taken, parcel_free);
    stream->taken = g_queue_pop_head(&stream->parcels);
    if (!stream->taken) {
        return false;
    }
    *piece = stream->taken->piece;
    stream->owed += stream->taken->cost;
    if (stream->owed >= WINDOW / 4) {
        send_frame(stream, FRAME_CREDIT, TASK_INPUT, &(uint32_t){htonl((uint32_t)stream->owed)},
                   sizeof(uint32_t));
        stream->owed = 0;
    }
    return true;
}
