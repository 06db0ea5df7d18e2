/* mayfly complete: what the scripts for bash, zsh and fish beside this file ask on each Tab. */
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/manual/outline.h"
#include "lib/base/cleanup.h"

static const struct outline_row *find_row(const GPtrArray *rows, const char *word)
{
    for (unsigned i = 0; i < rows->len; i++) {
        const struct outline_row *row = rows->pdata[i];
        if (*word && (g_str_equal(row->name, word) || g_str_equal(row->letter, word))) {
            return row;
        }
    }
    return NULL;
}

static void offer_rows(const GPtrArray *rows, const char *start)
{
    for (unsigned i = 0; i < rows->len; i++) {
        const struct outline_row *row = rows->pdata[i];
        if (g_str_has_prefix(row->name, start)) {
            printf("%s\t%s\n", row->name, row->help);
        }
    }
}

/* If `operand` is like "job|result". */
static void offer_choices(const char *operand, const char *start)
{
    bool has_choices = g_regex_match_simple("^[a-z]+(\\|[a-z]+)+$", operand, 0, 0);
    g_auto(GStrv) choices = g_strsplit(has_choices ? operand : "", "|", -1);
    for (char **choice = choices; *choice; choice++) {
        if (g_str_has_prefix(*choice, start)) {
            puts(*choice);
        }
    }
}

/* `words` are those after the command and its verb. */
static void offer(const struct outline *outline, char **words)
{
    bool has_operand = false;
    for (; words[1]; words++) {
        const struct outline_row *option = find_row(outline->options, *words);
        has_operand |= **words != '-';
        /* The rest is a command to run, or an option's value. */
        if (g_str_equal(*words, "--") || (has_operand && strstr(outline->usage, " -- COMMAND")) ||
            (option && *option->value && !(++words)[1])) {
            return;
        }
    }
    if (**words == '-') {
        offer_rows(outline->options, *words);
    } else if (!has_operand) {
        offer_rows(outline->commands, *words);
        offer_choices(strrchr(outline->usage, ' ') + 1, *words);
    }
}

int command_complete(int argc, char **argv)
{
    struct syntax syntax = {
        "-- WORD...",      "Print what the last word of `mayfly WORD...` may become, for a shell.",
        .min_operands = 1, .max_operands = OPERANDS_ANY,
        .is_local = true,  .options_first = true};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    char **words = argv + 1 + (argc > 2 && g_str_equal(argv[1], "help"));
    g_autoptr(GString) path = g_string_new(NULL);
    for (;; words++) {
        struct error err;
        CLEANUP(outline_drop) struct outline *outline = outline_new(path->str, &err);
        if (!outline) {
            return cli_fail(&err);
        }
        if (!words[1] || !find_row(outline->commands, *words)) {
            offer(outline, words);
            return EXIT_SUCCESS;
        }
        g_string_append_printf(path, " %s", *words);
    }
}
