#include "cli/manual/outline.h"

/* The usage, the summary, and from the first heading on, the rows. */
#define HELP_PATTERN "\\AUsage: (.*?)\n\n(.*?)\n\n[A-Z][a-z ]*:\n(  .*)"
#define ROW_PATTERN "^ +(?:(-\\w), )?([-a-z0-9]+)(?: (\\S+))?  +(.+)$"

static void row_free(void *element)
{
    struct outline_row *row = element;
    g_free(row->letter);
    g_free(row->name);
    g_free(row->value);
    g_free(row->help);
    g_free(row);
}

static void add_rows(struct outline *outline, const char *text)
{
    g_autoptr(GRegex) pattern = g_regex_new(ROW_PATTERN, G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_regex_match(pattern, text, 0, &match);
    for (; g_match_info_matches(match); g_match_info_next(match, NULL)) {
        struct outline_row *row = g_new(struct outline_row, 1);
        *row = (struct outline_row){g_match_info_fetch(match, 1), g_match_info_fetch(match, 2),
                                    g_match_info_fetch(match, 3), g_match_info_fetch(match, 4)};
        g_ptr_array_add(*row->name == '-' ? outline->options : outline->commands, row);
    }
}

struct outline *outline_new(const char *path, struct error *err)
{
    g_autofree char *line = g_strconcat("/proc/self/exe", path, " --help", NULL);
    g_autofree char *help = NULL;
    g_autoptr(GRegex) pattern = g_regex_new(HELP_PATTERN, G_REGEX_DOTALL, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_spawn_command_line_sync(line, &help, NULL, NULL, NULL) ||
        !g_regex_match(pattern, help, 0, &match)) {
        error_record(err, ERROR_SYSTEM, "cannot read `mayfly%s --help`", path);
        return NULL;
    }
    struct outline *outline = g_new(struct outline, 1);
    *outline = (struct outline){g_match_info_fetch(match, 1), g_match_info_fetch(match, 2),
                                g_ptr_array_new_with_free_func(row_free),
                                g_ptr_array_new_with_free_func(row_free)};
    g_autofree char *rows = g_match_info_fetch(match, 3);
    add_rows(outline, rows);
    return outline;
}

void outline_drop(struct outline **slot)
{
    struct outline *outline = g_steal_pointer(slot);
    if (outline) {
        g_free(outline->usage);
        g_free(outline->summary);
        g_ptr_array_unref(outline->commands);
        g_ptr_array_unref(outline->options);
        g_free(outline);
    }
}
