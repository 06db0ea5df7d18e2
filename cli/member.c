#include "cli/member.h"

#include <string.h>

const char *member_text(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name)) ?: "";
}

int64_t member_number(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    double real = json_real_value(value);
    return json_integer_value(value) ?: (int64_t)CLAMP(real, -0x1p62, 0x1p62);
}

/* The first of `marks` that is outside every string and bracket, or else `end`. */
static const char *find_mark(const char *at, const char *end, const char *marks)
{
    bool quoted = false;
    for (long depth = 0; at < end; at++) {
        if (quoted) {
            quoted = *at != '"';
            at += *at == '\\' && at + 1 < end;
        } else if (depth == 0 && strchr(marks, *at)) {
            break;
        } else {
            quoted = *at == '"';
            depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        }
    }
    return at;
}

bool member_find_text(GBytes *object, const char *name, struct span *value)
{
    size_t size;
    const char *text = g_bytes_get_data(object, &size) ?: "";
    const char *end = text + size;
    g_autofree char *key = g_strdup_printf("\"%s\"", name);
    for (const char *at = find_mark(text, end, "{"); at < end; at = value->end) {
        const char *colon = find_mark(at + 1, end, ":");
        if (colon == end) {
            break;
        }
        *value = (struct span){colon + 1, find_mark(colon + 1, end, ",}")};
        const char *quote = find_mark(at + 1, colon, "\"");
        if ((size_t)(colon - quote) >= strlen(key) && memcmp(quote, key, strlen(key)) == 0) {
            return true;
        }
    }
    return false;
}

/* A command's output is nearly all of such lines, and base64 needs none of jansson's slow care. */
json_t *member_parse_line(struct span line)
{
    static const char start[] = "{\"stdout\":\"", end[] = "\"}";
    size_t size = (size_t)(line.end - line.start);
    if (size >= strlen(start) + strlen(end) && memcmp(line.start, start, strlen(start)) == 0) {
        const char *base64 = line.start + strlen(start);
        size_t length = size - strlen(start) - strlen(end);
        if (memcmp(base64 + length, end, strlen(end)) == 0 && !memchr(base64, '"', length) &&
            !memchr(base64, '\\', length)) {
            return json_pack("{so}", "stdout", json_stringn_nocheck(base64, length));
        }
    }
    return json_loadb(line.start, size, JSON_ALLOW_NUL, NULL);
}
