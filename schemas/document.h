/*
 * Documents: JSON, YAML and msgpack, all read into the same kind of tree. A reader returns a new
 * reference, or NULL with an ERROR_INVALID or ERROR_TOO_LARGE. A repeated key is an error.
 */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "lib/base/error.h"

#define DOCUMENT_MAX_DEPTH 64

/* How a document's scalars are to be taken. */
enum typing {
    TYPING_STRICT, /* JSON and msgpack: 1 is a number and "1" is text */
    TYPING_LOOSE,  /* YAML and variables: all is text until a field says what it wants */
};

/* json_loadb() for any value, with `flags` added. Its errors are as those of the next. */
json_t *document_load_json(const char *text, size_t size, size_t flags, struct error *err);

/* A syntax error's message starts with "line N: ". A byte order mark is skipped. */
json_t *document_from_json(const char *text, size_t size, struct error *err);

/*
 * Every scalar but null comes back as text, exactly as it was typed, so that `no`, `010` and `1.10`
 * survive: read the tree with TYPING_LOOSE. A syntax error's message starts with "line N: ".
 */
json_t *document_from_yaml(const char *text, size_t size, struct error *err);

json_t *document_from_msgpack(const void *data, size_t size, struct error *err);

/* Reads msgpack if the bytes start as one of its maps, and JSON otherwise. */
json_t *document_from_message(const void *data, size_t size, struct error *err);

/* Keys are sorted, so equal documents give equal bytes. */
GBytes *document_to_msgpack(const json_t *document);

/*
 * The line, counted from 1, on which a field's path (an error's `field`) stands in YAML or JSON
 * text. For a field that is missing, the line of its nearest parent.
 */
size_t document_find_line(const char *text, size_t size, const char *path);

/* Moves the error's field, if it has one, in front of its message. Returns false. */
bool document_name_field(struct error *err);

/* Whether it is base64 with its padding. GLib's decoder would skip whatever is not. */
bool document_is_base64(const char *text);
