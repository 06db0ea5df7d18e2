#include "schemas/document.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

json_t *document_from_json(const char *text, size_t size, struct error *err)
{
    size_t mark = strlen(BYTE_ORDER_MARK);
    size_t skip = size >= mark && memcmp(text, BYTE_ORDER_MARK, mark) == 0 ? mark : 0;
    json_error_t cause;
    json_t *document =
        json_loadb(size > 0 ? text + skip : "", size - skip,
                   JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY, &cause);
    if (!document) {
        error_record(err, ERROR_INVALID, "line %d: not valid JSON: %s", cause.line, cause.text);
    }
    return document;
}

bool document_name_field(struct error *err)
{
    return err->field[0] != '\0' && error_wrap(err, "%s", err->field);
}
