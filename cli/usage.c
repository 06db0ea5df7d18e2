/* One command's options, operands and help. cli/manual/outline.c reads the help too. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/options.h"
#include "lib/base/nearest.h"

static void print_options(const GOptionEntry *options)
{
    for (const GOptionEntry *option = options; option && option->long_name; option++) {
        char letter[] = {'-', option->short_name, ',', '\0'};
        g_autofree char *spelling =
            g_strjoin(" ", option->long_name, option->arg_description, NULL);
        printf("  %3s --%-19s  %s\n", option->short_name ? letter : "", spelling,
               option->description);
    }
}

static void print_synopsis(FILE *to, const struct syntax *syntax, const char *command)
{
    fprintf(to, "Usage: mayfly %s [OPTION]...%s%s\n", command, syntax->operands ? " " : "",
            syntax->operands ?: "");
}

/* The option that `word`, which is one argument without its dashes and value, most likely is. */
static const char *nearest_option(const struct syntax *syntax, const char *word)
{
    struct nearest nearest = {.word = word};
    nearest_offer(&nearest, "help");
    for (const GOptionEntry *option = syntax->options; option && option->long_name; option++) {
        nearest_offer(&nearest, option->long_name);
    }
    return nearest.best;
}

static void note_mistake(const struct syntax *syntax, const char *command, const GError *mistake)
{
    /* GLib names an unknown option only in its message, which ends with it. */
    const char *typed = strchr(mistake->message, '-');
    if (mistake->code != G_OPTION_ERROR_UNKNOWN_OPTION || !typed) {
        cli_note("%c%s", g_ascii_tolower(mistake->message[0]), mistake->message + 1);
        return;
    }
    g_autofree char *option = g_strndup(typed, strcspn(typed, "="));
    const char *best = nearest_option(syntax, option + strspn(option, "-"));
    if (best) {
        cli_note("unknown option %s; did you mean --%s?", option, best);
    } else {
        cli_note("unknown option %s; see `mayfly %s --help`", option, command);
    }
}

/* GLib leaves "--" in place if an operand after it starts with a dash. */
static void drop_separator(const struct syntax *syntax, int *argc, char **argv)
{
    int end = syntax->options_first ? MIN(*argc, 2) : *argc;
    for (int i = 1; i < end; i++) {
        if (g_str_equal(argv[i], "--")) {
            --*argc;
            memmove(argv + i, argv + i + 1, (size_t)(*argc - i) * sizeof *argv);
            break;
        }
    }
    argv[*argc] = NULL;
}

static bool check_operands(const struct syntax *syntax, int count, char **argv)
{
    if (count < syntax->min_operands) {
        cli_note("%s needs %s", argv[0], syntax->operands);
    } else if (syntax->max_operands != OPERANDS_ANY && count > syntax->max_operands) {
        cli_note("unexpected argument \"%s\"", argv[syntax->max_operands + 1]);
    } else {
        return true;
    }
    print_synopsis(stderr, syntax, argv[0]);
    return false;
}

bool cli_parse(const struct syntax *syntax, int *argc, char **argv)
{
    gboolean help = false;
    g_autofree char *project = NULL;
    const GOptionEntry all_common[] = {
        OPTION_TEXT("project", 0, &project, "NAME",
                    "With the operator's key (MAYFLY_PROJECT, or default)"),
        {"help", 'h', 0, G_OPTION_ARG_NONE, &help, "Show this help", NULL},
        {0},
    };
    const GOptionEntry *common = all_common + syntax->is_local;
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_help_enabled(context, false);
    g_option_context_set_strict_posix(context, syntax->options_first);
    g_option_context_add_main_entries(context, common, NULL);
    if (syntax->options) {
        g_option_context_add_main_entries(context, syntax->options, NULL);
    }
    g_autoptr(GError) mistake = NULL;
    if (!g_option_context_parse(context, argc, &argv, &mistake)) {
        note_mistake(syntax, argv[0], mistake);
        return false;
    }
    if (help) {
        print_synopsis(stdout, syntax, argv[0]);
        printf("\n%s\n\nOptions:\n", syntax->summary);
        print_options(syntax->options);
        print_options(common);
        exit(EXIT_SUCCESS);
    }
    if (project) {
        g_setenv("MAYFLY_PROJECT", project, true);
    }
    drop_separator(syntax, argc, argv);
    return check_operands(syntax, *argc - 1, argv);
}
