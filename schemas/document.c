#include "schemas/document.h"

#include <stdint.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

json_t *document_load_json(const char *text, size_t size, size_t flags, struct error *err)
{
    json_error_t cause;
    json_auto_t *document =
        json_loadb(text, size, flags | JSON_ALLOW_NUL | JSON_DECODE_ANY, &cause);
    if (!document) {
        error_record(err, ERROR_INVALID, "line %d: not valid JSON: %s", cause.line, cause.text);
        return NULL;
    }
    /* jansson overlooks one that follows a number or a word. */
    if (memchr(text, '\0', size)) {
        error_record(err, ERROR_INVALID, "not valid JSON: it holds a NUL byte");
        return NULL;
    }
    return json_incref(document);
}

json_t *document_from_json(const char *text, size_t size, struct error *err)
{
    size_t mark = strlen(BYTE_ORDER_MARK);
    size_t skip = size >= mark && memcmp(text, BYTE_ORDER_MARK, mark) == 0 ? mark : 0;
    return document_load_json(size > 0 ? text + skip : "", size - skip, JSON_REJECT_DUPLICATES,
                              err);
}

bool document_name_field(struct error *err)
{
    return err->field[0] != '\0' && error_wrap(err, "%s", err->field);
}

json_t *document_from_message(const void *data, size_t size, struct error *err)
{
    uint8_t first = size > 0 ? *(const uint8_t *)data : 0;
    bool is_packed = (first & 0xf0) == 0x80 || first == 0xde || first == 0xdf;
    return is_packed ? document_from_msgpack(data, size, err) : document_from_json(data, size, err);
}

bool document_is_base64(const char *text)
{
    return strlen(text) % 4 == 0 &&
           g_regex_match_simple("^[A-Za-z0-9+/]*+={0,2}\\z", text, G_REGEX_RAW, 0);
}
