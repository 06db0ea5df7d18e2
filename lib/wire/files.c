/* A frame is a version (1 byte), a kind (1), the length of its body (8), and that body. */
#include "lib/wire/files.h"

#include <sys/param.h>

#include "lib/base/cleanup.h"

#define FILES_VERSION 1

static void put_order(struct buffer *out, const struct file_order *order)
{
    buffer_put_string(out, order->path ?: "");
    buffer_put_string(out, order->other ?: "");
    buffer_put_u64(out, (uint64_t)order->depth);
    buffer_put_u64(out, (uint64_t)order->offset);
    buffer_put_u64(out, (uint64_t)order->length);
}

static bool take_order(struct cursor *in, struct file_order *order)
{
    order->path = cursor_string(in);
    order->other = cursor_string(in);
    order->depth = (int64_t)cursor_u64(in);
    order->offset = (int64_t)cursor_u64(in);
    order->length = (int64_t)cursor_u64(in);
    return order->depth >= 0 && order->offset >= 0 && order->length >= 0;
}

static void put_facts(struct buffer *out, const struct file_facts *facts)
{
    buffer_put_u8(out, (uint8_t)facts->type);
    buffer_put_u8(out, (uint8_t)facts->resolved_type);
    buffer_put_u16(out, (uint16_t)facts->mode);
    buffer_put_u64(out, (uint64_t)facts->size);
    buffer_put_u64(out, (uint64_t)facts->modified_ms);
    buffer_put_string(out, facts->path ?: "");
    buffer_put_string(out, facts->owner ?: "");
    buffer_put_string(out, facts->group ?: "");
    buffer_put_string(out, facts->target ?: "");
    buffer_put_string(out, facts->resolved ?: "");
    buffer_put(out, facts->metadata.next, facts->metadata.left);
}

static bool take_facts(struct cursor *in, struct file_facts *facts)
{
    facts->type = cursor_u8(in);
    facts->resolved_type = cursor_u8(in);
    facts->mode = cursor_u16(in);
    facts->size = (int64_t)cursor_u64(in);
    facts->modified_ms = (int64_t)cursor_u64(in);
    facts->path = cursor_string(in);
    facts->owner = cursor_string(in);
    facts->group = cursor_string(in);
    facts->target = cursor_string(in);
    facts->resolved = cursor_string(in);
    facts->metadata = *in;
    while (in->left > 0 && !in->overrun) {
        cursor_string(in);
        cursor_string(in);
    }
    return facts->type <= FILE_HARD_LINK && facts->resolved_type <= FILE_OTHER &&
           (facts->mode <= 07777 || facts->mode == FILE_MODE_USUAL) && facts->size >= 0 &&
           facts->metadata.left <= FILE_METADATA_MAX;
}

void file_frame_put(struct buffer *out, const struct file_frame *frame)
{
    CLEANUP(buffer_clear) struct buffer body = {0};
    if (frame->kind == FILE_FRAME_ORDER) {
        put_order(&body, &frame->order);
    } else if (frame->kind == FILE_FRAME_FACTS) {
        put_facts(&body, &frame->facts);
    } else if (frame->kind == FILE_FRAME_CHANGE) {
        buffer_put_u8(&body, (uint8_t)frame->change);
        buffer_put_string(&body, frame->name ?: "");
        put_facts(&body, &frame->facts);
    }
    buffer_put_u8(out, FILES_VERSION);
    buffer_put_u8(out, (uint8_t)frame->kind);
    buffer_put_u64(out, frame->kind == FILE_FRAME_DATA ? frame->data.left : buffer_size(&body));
    buffer_put(out, buffer_bytes(&body), buffer_size(&body));
}

static bool take_body(struct cursor *in, struct file_frame *frame)
{
    switch (frame->kind) {
    case FILE_FRAME_ORDER:
        return take_order(in, &frame->order);
    case FILE_FRAME_FACTS:
        return take_facts(in, &frame->facts);
    case FILE_FRAME_CHANGE:
        frame->change = cursor_u8(in);
        frame->name = cursor_string(in);
        return frame->change <= FILE_CHANGES_LOST && take_facts(in, &frame->facts);
    default:
        return frame->kind == FILE_FRAME_SEAL;
    }
}

struct header {
    uint8_t version, kind;
    size_t length;
};

static struct header held_header(const struct file_decoder *decoder, struct cursor *body)
{
    *body = (struct cursor){buffer_bytes(&decoder->held), .left = buffer_size(&decoder->held)};
    struct header header;
    header.version = cursor_u8(body);
    header.kind = cursor_u8(body);
    header.length = cursor_u64(body);
    return header;
}

void file_decoder_clear(struct file_decoder *decoder)
{
    buffer_clear(&decoder->held);
    *decoder = (struct file_decoder){0};
}

size_t file_decoder_wanted(const struct file_decoder *decoder)
{
    size_t held = buffer_size(&decoder->held) - decoder->spent;
    if (held < FILE_HEADER_SIZE) {
        return decoder->data_left ?: FILE_HEADER_SIZE - held;
    }
    return FILE_HEADER_SIZE + held_header(decoder, &(struct cursor){0}).length - held;
}

bool file_decoder_is_idle(const struct file_decoder *decoder)
{
    return decoder->data_left == 0 && buffer_size(&decoder->held) == decoder->spent;
}

/* Acts on what is held, once that is a header or a whole frame. */
static bool inspect(struct file_decoder *decoder, struct file_frame *frame)
{
    struct cursor body;
    struct header header = held_header(decoder, &body);
    if (body.overrun) {
        return true;
    }
    if (header.version != FILES_VERSION) {
        return false;
    }
    if (header.kind == FILE_FRAME_DATA) {
        decoder->data_left = header.length;
        buffer_consume(&decoder->held, FILE_HEADER_SIZE);
        return true;
    }
    if (body.left < header.length) {
        return header.length <= FILE_BODY_MAX;
    }
    decoder->spent = buffer_size(&decoder->held);
    frame->kind = header.kind;
    return take_body(&body, frame) && cursor_finished(&body);
}

bool file_decoder_next(struct file_decoder *decoder, struct cursor *in, struct file_frame *frame,
                       struct error *err)
{
    *frame = (struct file_frame){0};
    buffer_consume(&decoder->held, decoder->spent);
    decoder->spent = 0;
    while (in->left > 0 && frame->kind == 0) {
        struct cursor taken = {in->next, .left = MIN(in->left, file_decoder_wanted(decoder))};
        in->next += taken.left;
        in->left -= taken.left;
        if (decoder->data_left > 0) {
            decoder->data_left -= taken.left;
            *frame = (struct file_frame){FILE_FRAME_DATA, .data = taken};
            return true;
        }
        buffer_put(&decoder->held, taken.next, taken.left);
        if (!inspect(decoder, frame)) {
            return error_set(err, ERROR_INVALID, "a frame about files is malformed");
        }
    }
    return true;
}
