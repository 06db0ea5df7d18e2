#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "cli/member.h"
#include "cli/sandbox/console.h"
#include "cli/sandbox/session.h"
#include "cli/sandbox/verbs.h"
#include "cli/subject.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"
#include "schemas/command.h"

struct exec_options {
    gboolean detaches, wants_terminal, no_stdin, as_json;
};

static void remove_word(int *argc, char **argv, int index)
{
    memmove(argv + index, argv + index + 1, (size_t)(*argc - index) * sizeof *argv);
    --*argc;
}

/* Options stand before the id or after it. Returns the id, and leaves the command as operands. */
static const char *parse(const struct field_words *words, int *argc, char **argv)
{
    const char *id = *argc > 1 && argv[1][0] != '-' ? argv[1] : NULL;
    const struct syntax syntax = {
        "ID [--] COMMAND [ARGUMENT]...",
        "Runs a command in a sandbox: pipes stdin to it, streams its stdout and stderr,\n"
        "passes on Ctrl-C, and exits with its status.",
        field_words_options(words),
        .min_operands = id ? 1 : 2,
        .max_operands = OPERANDS_ANY,
        .options_first = true};
    if (id) {
        remove_word(argc, argv, 1);
        return cli_parse(&syntax, argc, argv) ? id : NULL;
    }
    if (!cli_parse(&syntax, argc, argv)) {
        return NULL;
    }
    id = argv[1];
    remove_word(argc, argv, 1);
    if (g_str_equal(argv[1], "--")) {
        remove_word(argc, argv, 1);
    } else if (argv[1][0] == '-') {
        cli_note("put the options all before the id, or all after it");
        return NULL;
    }
    return id;
}

static json_t *make_order(const struct field_words *words, char **command,
                          const struct exec_options *options, struct error *err)
{
    json_auto_t *order = json_pack("{s[]}", "command");
    if (!words_append(json_object_get(order, "command"), command, err) ||
        !field_words_apply(words, order, err)) {
        return NULL;
    }
    if (options->wants_terminal) {
        json_object_set_new(order, "terminal", console_size());
    }
    bool has_input = fcntl(STDIN_FILENO, F_GETFD) >= 0 && //
                     (options->wants_terminal || !isatty(STDIN_FILENO));
    if (has_input && !options->no_stdin && !options->detaches) {
        json_object_set_new(order, "stdin", json_true());
    }
    return table_read(&command_order_table, order, TYPING_LOOSE, &(struct command_order){0}, err)
               ? json_incref(order)
               : NULL;
}

static void show_number(json_t *record)
{
    terminal_line("%" PRId64, member_number(record, "id"));
}

int verb_sandbox_exec(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    struct exec_options options = {0};
    const GOptionEntry own[] = {
        OPTION_FLAG("detach", 'd', &options.detaches, "Leave it running, and print its number"),
        OPTION_FLAG("terminal", 't', &options.wants_terminal, "Give it a terminal"),
        OPTION_FLAG("no-stdin", 'n', &options.no_stdin, "Do not read standard input"),
        OPTION_FLAG("json", 0, &options.as_json, "Print JSON Lines in place of the output"),
        {0},
    };
    CLEANUP(field_words_drop) struct field_words *words = field_words_new(FOR_COMMAND, own);
    const char *id = parse(words, &argc, argv);
    if (!id) {
        return EXIT_USAGE;
    }
    struct error err;
    json_auto_t *order = make_order(words, argv + 1, &options, &err);
    if (!order) {
        field_words_note_mistake(words, &err);
        return EXIT_USAGE;
    }
    if (options.detaches) {
        return sandbox_request(id, (struct request){"POST", "/commands", order, show_number},
                               options.as_json);
    }
    CLEANUP(box_close) struct box box = {0};
    return box_open(&box, id, &err) ? session_run(&box, order, options.as_json)
                                    : subject_fail(&err);
}
