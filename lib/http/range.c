#include <inttypes.h>
#include <stdio.h>

#include "lib/http/server.h"

#define ABSENT (-1)

/* Reads digits and moves *text past them. A number too large is as good as the largest. */
static int64_t take_number(const char **text)
{
    if (!g_ascii_isdigit(**text)) {
        return ABSENT;
    }
    char *end;
    int64_t number = g_ascii_strtoll(*text, &end, 10);
    *text = end;
    return number;
}

static bool parse_bounds(const char *text, int64_t *first, int64_t *last)
{
    static const char unit[] = "bytes=";
    if (!text || g_ascii_strncasecmp(text, unit, strlen(unit)) != 0) {
        return false;
    }
    text += strlen(unit);
    *first = take_number(&text);
    if (*text++ != '-') {
        return false;
    }
    *last = take_number(&text);
    return *text == '\0' && (*last == ABSENT ? *first != ABSENT : *first <= *last);
}

struct http_range http_range_parse(const char *header, int64_t size)
{
    int64_t first, last;
    if (!parse_bounds(header, &first, &last)) {
        return (struct http_range){.kind = HTTP_RANGE_WHOLE, .length = size};
    }
    if (first == ABSENT) {
        /* "-N" asks for the last N bytes. */
        first = size - MIN(last, size);
        last = ABSENT;
    }
    if (last == ABSENT || last >= size) {
        last = size - 1;
    }
    struct http_range range = {.kind = HTTP_RANGE_UNSATISFIABLE};
    if (first >= size) {
        snprintf(range.content_range, sizeof range.content_range, "bytes */%" PRId64, size);
        return range;
    }
    range = (struct http_range){HTTP_RANGE_PART, .offset = first, .length = last - first + 1};
    snprintf(range.content_range, sizeof range.content_range,
             "bytes %" PRId64 "-%" PRId64 "/%" PRId64, first, last, size);
    return range;
}
