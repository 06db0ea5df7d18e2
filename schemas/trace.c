#include "schemas/trace.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#define ID_START 3
#define SPAN_START 36
#define SPAN_LENGTH 16
#define FLAGS_START 53

#define MAX_ENTRIES 32
#define MAX_KEY_LENGTH 256
#define MAX_VALUE_LENGTH 256
#define LONG_ENTRY 128

#define BLANKS " \t"
#define HEX "0123456789abcdef"
#define KEY_START "abcdefghijklmnopqrstuvwxyz0123456789"

static bool is_hex_then_dash(const char *text, size_t length)
{
    return strspn(text, HEX) == length && text[length] == '-';
}

static bool is_id(const char *text, size_t length)
{
    return is_hex_then_dash(text, length) && strspn(text, "0") < length;
}

/* A later version may have more after its flags. */
static bool is_parent(const char *text)
{
    if (!is_hex_then_dash(text, 2) || g_str_has_prefix(text, "ff") ||
        !is_id(text + ID_START, TRACE_ID_LENGTH) || !is_id(text + SPAN_START, SPAN_LENGTH) ||
        strspn(text + FLAGS_START, HEX) != 2) {
        return false;
    }
    const char *rest = text + TRACEPARENT_LENGTH;
    return rest[strspn(rest, BLANKS)] == '\0' || (*rest == '-' && !g_str_has_prefix(text, "00"));
}

static bool is_entry(const char *text)
{
    size_t key_length = strspn(text, KEY_START "_-*/@");
    if (strspn(text, KEY_START) == 0 || key_length > MAX_KEY_LENGTH || text[key_length] != '=') {
        return false;
    }
    const char *value = text + key_length + 1;
    size_t length = 0;
    while (value[length] >= ' ' && value[length] <= '~' && value[length] != '=') {
        length++;
    }
    return value[length] == '\0' && length > 0 && length <= MAX_VALUE_LENGTH;
}

/* Those that are not empty; none if one is malformed, or there are too many. */
static GPtrArray *read_entries(const char *state)
{
    GPtrArray *entries = g_ptr_array_new_with_free_func(g_free);
    for (const char *at = state; *(at += strspn(at, BLANKS ","));) {
        size_t length = strcspn(at, ",");
        char *entry = g_strchomp(g_strndup(at, length));
        g_ptr_array_add(entries, entry);
        if (!is_entry(entry) || entries->len > MAX_ENTRIES) {
            g_ptr_array_set_size(entries, 0);
            break;
        }
        at += length;
    }
    return entries;
}

/* The W3C's order: long entries go first, and then those at the end. */
static void shorten(GPtrArray *entries)
{
    size_t length = 0;
    for (guint i = 0; i < entries->len; i++) {
        length += strlen(entries->pdata[i]) + 1;
    }
    for (int round = 0; round < 2; round++) {
        for (guint i = entries->len; i-- > 0 && length > TRACESTATE_MAX_LENGTH + 1;) {
            size_t its_length = strlen(entries->pdata[i]);
            if (round > 0 || its_length > LONG_ENTRY) {
                length -= its_length + 1;
                g_ptr_array_remove_index(entries, i);
            }
        }
    }
}

char *trace_read(const char *traceparent, const char *tracestate)
{
    const char *parent = traceparent ? traceparent + strspn(traceparent, BLANKS) : "";
    if (!is_parent(parent)) {
        return NULL;
    }
    GString *trace = g_string_new_len(parent, TRACEPARENT_LENGTH);
    /* Of a later version's flags, only `sampled` is known to mean the same. */
    if (!g_str_has_prefix(parent, "00")) {
        bool is_sampled = g_ascii_xdigit_value(parent[FLAGS_START + 1]) & 1;
        g_string_overwrite(trace, 0, "00");
        g_string_overwrite(trace, FLAGS_START, is_sampled ? "01" : "00");
    }
    g_autoptr(GPtrArray) entries = read_entries(tracestate ?: "");
    shorten(entries);
    for (guint i = 0; i < entries->len; i++) {
        g_string_append(g_string_append_c(trace, i == 0 ? ' ' : ','), entries->pdata[i]);
    }
    return g_string_free(trace, false);
}

struct trace_parts trace_split(const char *trace)
{
    struct trace_parts parts = {.state = ""};
    if (trace && strlen(trace) >= TRACEPARENT_LENGTH) {
        memcpy(parts.parent, trace, TRACEPARENT_LENGTH);
        memcpy(parts.id, trace + ID_START, TRACE_ID_LENGTH);
        parts.state = trace + TRACEPARENT_LENGTH + (trace[TRACEPARENT_LENGTH] == ' ');
    }
    return parts;
}

void trace_point(const struct trace_parts *parts, const char **parent, const char **state)
{
    *parent = *parts->parent ? parts->parent : NULL;
    *state = *parts->state ? parts->state : NULL;
}

char **trace_headers(const char *trace)
{
    struct trace_parts parts = trace_split(trace);
    char **headers = g_new0(char *, 3);
    headers[0] = *parts.parent ? g_strconcat(TRACEPARENT ": ", parts.parent, NULL) : NULL;
    headers[1] = *parts.state ? g_strconcat(TRACESTATE ": ", parts.state, NULL) : NULL;
    return headers;
}
