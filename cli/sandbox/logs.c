/* The commands that a sandbox has run. */
#include <inttypes.h>

#include "cli/member.h"
#include "cli/report.h"
#include "cli/sandbox/verbs.h"
#include "cli/sandbox/viewer.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"

/* Prints a mistake, and returns -1. */
static int64_t parse_number(const char *word)
{
    gint64 number;
    if (!g_ascii_string_to_signed(word, 10, 0, INT64_MAX, &number, NULL)) {
        cli_note("\"%s\" is not a command's number; `mayfly sandbox logs ID` lists them", word);
        return -1;
    }
    return number;
}

/* As one would type it. */
static char *describe_command(const json_t *record)
{
    GString *text = g_string_new(member_text(record, "command"));
    size_t index;
    const json_t *argument;
    json_array_foreach (json_object_get(record, "command"), index, argument) {
        const char *word = json_string_value(argument) ?: "";
        bool is_plain = *word && !strpbrk(word, " \t\n\"'\\$`*?[]{}()<>|&;#~!");
        g_autofree char *quoted = is_plain ? g_strdup(word) : g_shell_quote(word);
        g_string_append_printf(text, "%s%s", index > 0 ? " " : "", quoted);
    }
    return g_string_free(text, false);
}

static void show_commands(json_t *answer)
{
    static const struct column columns[] = {
        {"N", .member = "id"},
        {"STATE", .describe = report_state},
        {"USER", .member = "user"},
        {"STARTED", .member = "started_at"},
        {"COMMAND", .describe = describe_command},
        {0},
    };
    columns_print(columns, json_object_get(answer, "commands"));
}

static int print_output(const char *id, const char *route, bool as_json)
{
    struct error err;
    CLEANUP(box_close) struct box box = {0};
    CLEANUP(viewer_clear) struct viewer viewer = {.as_json = as_json};
    if (!box_open(&box, id, &err) ||
        !box_read_lines(&box, route, NULL, viewer_take, &viewer, &err)) {
        terminal_end_if_unread(&err);
        return cli_fail(&err);
    }
    return EXIT_SUCCESS;
}

int verb_sandbox_logs(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    gboolean follows = false, as_json = false;
    const GOptionEntry options[] = {
        OPTION_FLAG("follow", 'f', &follows, "Go on until the command has ended"),
        OPTION_JSON(&as_json),
        {0},
    };
    const struct syntax syntax = {
        "ID [N]", "Lists the commands that a sandbox has run, or prints the output of number N.",
        options, .min_operands = 1, .max_operands = 2};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    if (!argv[2] && follows) {
        cli_note("--follow needs a command's number; `mayfly sandbox logs ID` lists them");
        return EXIT_USAGE;
    }
    if (!argv[2]) {
        return sandbox_request(argv[1], (struct request){"GET", "/commands", NULL, show_commands},
                               as_json);
    }
    int64_t number = parse_number(argv[2]);
    g_autofree char *route =
        box_command_route(number, follows ? "/output?follow=true" : "/output?follow=false");
    return number < 0 ? EXIT_USAGE : print_output(argv[1], route, as_json);
}

int verb_sandbox_signal(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    const struct syntax syntax = {"ID N [SIGNAL]",
                                  "Sends a signal to command N: TERM, or one such as INT or KILL.",
                                  .min_operands = 2, .max_operands = 3};
    int64_t number = cli_parse(&syntax, &argc, argv) ? parse_number(argv[2]) : -1;
    if (number < 0) {
        return EXIT_USAGE;
    }
    struct error err;
    g_autofree char *name = g_utf8_make_valid(argv[3] ?: "TERM", -1);
    CLEANUP(box_close) struct box box = {0};
    return box_open(&box, argv[1], &err) && box_signal(&box, number, name, &err) ? EXIT_SUCCESS
                                                                                 : cli_fail(&err);
}
