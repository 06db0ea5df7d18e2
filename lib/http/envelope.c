#include "lib/http/envelope.h"

#include <glib.h>
#include <string.h>

void envelope_put(struct buffer *out, enum envelope_kind kind, json_t *message)
{
    g_autofree char *text = json_dumps(message, JSON_COMPACT);
    size_t size = strlen(text);
    buffer_put_u8(out, (uint8_t)kind);
    buffer_put_u32(out, (uint32_t)size);
    buffer_put(out, text, size);
    json_decref(message);
}

bool envelope_read_head(struct cursor *in, enum envelope_kind *kind, size_t *size,
                        struct error *err)
{
    uint8_t flags = cursor_u8(in);
    *size = cursor_u32(in);
    if (in->overrun) {
        return error_set(err, ERROR_INVALID, "the request ends inside an envelope's head");
    }
    if (kind && (flags == ENVELOPE_MESSAGE || flags == ENVELOPE_END)) {
        *kind = flags;
    } else if (flags != ENVELOPE_MESSAGE) {
        return error_set(err, ERROR_INVALID,
                         "an envelope has the flags %u; send plain messages, uncompressed", flags);
    }
    if (*size == 0) {
        return error_set(err, ERROR_INVALID, "an envelope is empty");
    }
    return *size <= ENVELOPE_MAX_BYTES ||
           error_set(err, ERROR_TOO_LARGE, "a message may have at most %s",
                     units_format_size(ENVELOPE_MAX_BYTES).text);
}
