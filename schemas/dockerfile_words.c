/* Quotes and variables in a Dockerfile's words. */
#include <string.h>

#include "schemas/dockerfile.h"

#define NAME_LETTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"
#define DEEPEST 16

/* Or a few lines of `ENV A=$A$A` would fill the memory. */
#define LONGEST_BYTES (127 * KIB)

struct expansion {
    const char *next;
    char escape;
    const json_t *variables;
    int depth;
    struct error *err;
};

static bool expand_until(struct expansion *expansion, char end, GString *out);

static char *take_name(struct expansion *expansion)
{
    char *name = g_strndup(expansion->next, strspn(expansion->next, NAME_LETTERS));
    expansion->next += strlen(name);
    return name;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEEPEST */
static bool expand_alternative(struct expansion *expansion, const char *name, const char *value,
                               GString *out)
{
    bool empty_is_unset = *expansion->next == ':';
    expansion->next += empty_is_unset;
    char sign = *expansion->next;
    if (!*name || !sign || !strchr("-+?", sign)) {
        return error_set(expansion->err, ERROR_INVALID,
                         "${%.60s...} is not supported; only }, :-, :+ and :? may follow a name",
                         name);
    }
    expansion->next++;
    g_autoptr(GString) word = g_string_new("");
    if (!expand_until(expansion, '}', word)) {
        return false;
    }
    bool is_set = value && (*value || !empty_is_unset);
    if (sign == '?' && !is_set) {
        return error_set(expansion->err, ERROR_INVALID, "%.60s: %.200s", name,
                         word->len > 0 ? word->str : "is not set");
    }
    g_string_append(out, sign == '+' ? (is_set ? word->str : "") : is_set ? value : word->str);
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEEPEST */
static bool expand_variable(struct expansion *expansion, GString *out)
{
    bool has_braces = *expansion->next == '{';
    expansion->next += has_braces;
    g_autofree char *name = take_name(expansion);
    const char *value = json_string_value(json_object_get(expansion->variables, name));
    if (has_braces && (!*name || *expansion->next != '}')) {
        return expand_alternative(expansion, name, value, out);
    }
    expansion->next += has_braces;
    g_string_append(out, *name ? value ?: "" : "$");
    return true;
}

static bool take_literal(struct expansion *expansion, GString *out)
{
    const char *end = strchr(expansion->next, '\'');
    if (!end) {
        return error_set(expansion->err, ERROR_INVALID, "a closing ' is missing");
    }
    g_string_append_len(out, expansion->next, end - expansion->next);
    expansion->next = end + 1;
    return true;
}

/* Between double quotes, the escape is itself before all but a few characters. */
static void take_escaped(struct expansion *expansion, bool is_quoted, GString *out)
{
    char c = *expansion->next;
    if (is_quoted && c != '"' && c != '$' && c != expansion->escape) {
        g_string_append_c(out, expansion->escape);
    } else if (c) {
        g_string_append_c(out, *expansion->next++);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEEPEST */
static bool expand_next(struct expansion *expansion, bool is_quoted, GString *out)
{
    char c = *expansion->next++;
    if (c == '$') {
        return expand_variable(expansion, out);
    }
    if (!is_quoted && (c == '"' || c == '\'')) {
        return c == '"' ? expand_until(expansion, '"', out) : take_literal(expansion, out);
    }
    if (c == expansion->escape) {
        take_escaped(expansion, is_quoted, out);
    } else {
        g_string_append_c(out, c);
    }
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEEPEST */
static bool expand_until(struct expansion *expansion, char end, GString *out)
{
    if (++expansion->depth > DEEPEST) {
        return error_set(expansion->err, ERROR_TOO_LARGE, "variables nest more than %d deep",
                         DEEPEST);
    }
    while (*expansion->next != end) {
        if (*expansion->next == '\0') {
            return error_set(expansion->err, ERROR_INVALID, "a closing %c is missing", end);
        }
        if (!expand_next(expansion, end == '"', out)) {
            return false;
        }
        if (out->len > LONGEST_BYTES) {
            return error_set(expansion->err, ERROR_TOO_LARGE, "a value is longer than %s",
                             units_format_size(LONGEST_BYTES).text);
        }
    }
    expansion->next++;
    expansion->depth--;
    return true;
}

char *dockerfile_expand(const char *word, char escape, const json_t *variables, struct error *err)
{
    GString *out = g_string_new("");
    bool is_sound =
        expand_until(&(struct expansion){word, escape, variables, .err = err}, '\0', out);
    return g_string_free(out, !is_sound);
}
