/* mayfly manual */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/manual/outline.h"
#include "lib/base/cleanup.h"
#include "lib/base/embed.h"

EMBED_TEXT(manual_frame, "cli/manual/frame.roff");

/* Appends `markup`, and then lines that roff shows as they are. */
static void append(GString *page, const char *markup, const char *text)
{
    g_autoptr(GString) plain = g_string_new(text);
    g_string_replace(plain, "\\", "\\e", 0);
    g_string_replace(plain, "-", "\\-", 0);
    g_string_replace(plain, "\n", "\n\\&", 0);
    g_string_append_printf(page, "%s\\&%s\n", markup, plain->str);
}

static void append_option(GString *page, const struct outline_row *option)
{
    g_autofree char *names =
        g_strconcat(option->letter, *option->letter ? ", " : "", option->name, NULL);
    g_autofree char *tag = g_strjoin(" ", names, *option->value ? option->value : NULL, NULL);
    append(page, ".TP\n.B ", tag);
    append(page, "", option->help);
}

/* NOLINTNEXTLINE(misc-no-recursion): commands have verbs, and verbs have none */
static bool append_commands(GString *page, const char *path, struct error *err)
{
    CLEANUP(outline_drop) struct outline *outline = outline_new(path, err);
    if (!outline) {
        return false;
    }
    if (*path) {
        append(page, ".SS ", outline->usage);
        append(page, "", outline->summary);
    }
    for (unsigned i = 0; i < outline->options->len; i++) {
        const struct outline_row *option = outline->options->pdata[i];
        if (!g_str_equal(option->name, "--help")) {
            append_option(page, option);
        }
    }
    for (unsigned i = 0; i < outline->commands->len; i++) {
        const struct outline_row *command = outline->commands->pdata[i];
        g_autofree char *longer = g_strjoin(" ", path, command->name, NULL);
        if (!append_commands(page, longer, err)) {
            return false;
        }
    }
    return true;
}

int command_manual(int argc, char **argv)
{
    struct syntax syntax = {.summary = "Print the manual page, for `man -l -`.", .is_local = true};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    struct error err;
    g_autoptr(GString) commands = g_string_new(NULL);
    if (!append_commands(commands, "", &err)) {
        return cli_fail(&err);
    }
    g_autoptr(GString) page = g_string_new(manual_frame);
    g_string_replace(page, "@VERSION@", MAYFLY_VERSION, 1);
    g_string_replace(page, "@COMMANDS@\n", commands->str, 1);
    fputs(page->str, stdout);
    return EXIT_SUCCESS;
}
