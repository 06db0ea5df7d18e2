#include "cli/columns.h"

#include <glib.h>

#include "cli/member.h"
#include "cli/terminal.h"

#define GAP 2

static char *describe_member(const json_t *row, const char *name)
{
    const json_t *value = json_object_get(row, name);
    return json_is_integer(value)
               ? g_strdup_printf("%" JSON_INTEGER_FORMAT, json_integer_value(value))
               : g_strdup(member_text(row, name));
}

/* With no row, the heading. */
static char *cell(const struct column *column, const json_t *row)
{
    g_autofree char *text = !row               ? g_strdup(column->heading)
                            : column->describe ? column->describe(row)
                                               : describe_member(row, column->member);
    return terminal_clean(text);
}

static long measure(const struct column *column, const json_t *rows)
{
    long width = g_utf8_strlen(column->heading, -1);
    size_t index;
    const json_t *row;
    json_array_foreach (rows, index, row) {
        g_autofree char *text = cell(column, row);
        width = MAX(width, g_utf8_strlen(text, -1));
    }
    return width;
}

static void print_row(const struct column *columns, const GArray *widths, const json_t *row)
{
    g_autoptr(GString) line = g_string_new("");
    for (unsigned i = 0; i < widths->len; i++) {
        g_autofree char *text = cell(&columns[i], row);
        long padding = g_array_index(widths, long, i) - g_utf8_strlen(text, -1) + GAP;
        g_string_append_printf(line, "%s%*s", text, (int)padding, "");
    }
    terminal_line("%s", g_strchomp(line->str));
}

void columns_print_part(const struct column *columns, GArray *widths, const json_t *rows)
{
    bool is_first = widths->len == 0;
    for (guint i = 0; columns[i].heading; i++) {
        long width = measure(&columns[i], rows);
        g_array_append_vals(widths, &width, is_first);
        g_array_index(widths, long, i) = MAX(g_array_index(widths, long, i), width);
    }
    if (is_first) {
        print_row(columns, widths, NULL);
    }
    size_t index;
    const json_t *row;
    json_array_foreach (rows, index, row) {
        print_row(columns, widths, row);
    }
}

void columns_print(const struct column *columns, const json_t *rows)
{
    g_autoptr(GArray) widths = g_array_new(false, false, sizeof(long));
    columns_print_part(columns, widths, rows);
}
