/* The framing of the Connect protocol's streams: a flag byte, a length of four, and JSON. */
#pragma once

#include <jansson.h>

#include "lib/base/error.h"
#include "lib/base/units.h"
#include "lib/wire/buffer.h"

#define ENVELOPE_HEAD_BYTES 5
#define ENVELOPE_MAX_BYTES (16 * MIB)

enum envelope_kind {
    ENVELOPE_MESSAGE = 0,
    ENVELOPE_END = 2, /* the last of an answer */
};

/* Consumes `message`. */
void envelope_put(struct buffer *out, enum envelope_kind kind, json_t *message);

/*
 * Reads a head, and gives the size of the message that follows it. `kind` is NULL for a client's,
 * which can only be ENVELOPE_MESSAGE.
 */
bool envelope_read_head(struct cursor *in, enum envelope_kind *kind, size_t *size,
                        struct error *err);
