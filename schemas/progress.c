#include "schemas/progress.h"

#include <math.h>
#include <string.h>

#define BYTE_ORDER_MARK 0xfeff
#define STEPS 10000

static char *clean(const char *line, size_t size)
{
    g_autofree char *valid = g_utf8_make_valid(line, (gssize)size);
    GString *text = g_string_new("");
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        bool is_unseen = g_unichar_iscntrl(character) || character == BYTE_ORDER_MARK;
        g_string_append_unichar(text, is_unseen ? ' ' : character);
    }
    return g_strstrip(g_string_free(text, false));
}

/* Moves past it. Languages print small numbers as 1e-05, and bc prints .5 */
static double take_number(const char **text)
{
    char *end = (char *)*text;
    double number = g_ascii_isdigit(**text) || **text == '.' ? g_ascii_strtod(*text, &end) : NAN;
    bool is_number = end > *text;
    *text = end;
    return is_number ? number : NAN;
}

static double take_fraction(const char **text)
{
    double number = take_number(text);
    if (**text == '%') {
        ++*text;
        return number / 100;
    }
    if (**text == '/') {
        ++*text;
        double total = take_number(text);
        return total > 0 ? number / total : NAN;
    }
    return number;
}

char *progress_parse(const char *line, size_t size, double *fraction)
{
    g_autofree char *text = clean(line, size);
    const char *rest = text;
    double number = take_fraction(&rest);
    /* A sum of steps can pass 1 by its rounding. */
    bool is_fraction = number < 1 + 1.0 / STEPS && (*rest == ' ' || *rest == '\0');
    *fraction = is_fraction ? MIN(number, 1) : PROGRESS_UNKNOWN;
    return g_strchug(g_strdup(is_fraction ? rest : text));
}

json_t *progress_write(double fraction, const char *message)
{
    return json_pack("{so ss}", "fraction",
                     fraction < 0 ? json_null() : json_real(round(fraction * STEPS) / STEPS),
                     "message", message);
}

static bool read_whole(const struct field *field, json_t *value, enum typing typing, void *slot,
                       struct error *err)
{
    (void)field, (void)typing;
    *(json_t **)slot = value;
    return json_is_object(value) || field_mismatch(value, "a mapping", err);
}

static json_t *write_whole(const struct field *field, const void *slot)
{
    return field_content.write(field, slot);
}

static json_t *describe(const struct field *field)
{
    (void)field;
    return json_pack("{ss s{s{s[ss] si si} s{ss}} s[ss]}", "type", "object", "properties",
                     "fraction", "type", "number", "null", "minimum", 0, "maximum", 1, "message",
                     "type", "string", "required", "fraction", "message");
}

const struct field_type field_progress = {read_whole, write_whole, describe, NULL};
