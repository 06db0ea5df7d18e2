/* mayfly sandbox: its table of verbs, and those that are about a sandbox's life. */
#include <inttypes.h>

#include "cli/listing.h"
#include "cli/member.h"
#include "cli/report.h"
#include "cli/sandbox/verbs.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"

static const struct column columns[] = {
    {"ID", .member = "id"},
    {"STATE", .describe = report_state},
    {"TEMPLATE", .member = "template"},
    {"CREATED", .member = "created_at"},
    {"EXPIRES", .member = "expires_at"},
    {"LABELS", .describe = report_labels},
    {0},
};

int sandbox_request(const char *id, struct request request, bool as_json)
{
    struct error err;
    CLEANUP(box_close) struct box box = {0};
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    if (!box_open(&box, id, &err) ||
        !box_call(&box, request.method, request.route, request.body, &reply, &err)) {
        return cli_fail(&err);
    }
    if (as_json) {
        terminal_json(reply.json);
    } else if (request.show) {
        request.show(reply.json);
    }
    return EXIT_SUCCESS;
}

static int list(const struct noun *noun, int argc, char **argv)
{
    CLEANUP(selection_clear) struct selection selection = {0};
    int limit = LISTING_DEFAULT_LIMIT;
    gboolean is_past = false, as_json = false;
    const GOptionEntry options[] = {
        OPTION_FLAG("past", 0, &is_past, "List those that have ended instead"),
        OPTION_TEXT("state", 0, &selection.state, "STATE", "running, paused, lost or ended"),
        OPTION_LIST("label", 'l', &selection.labels, "KEY=VALUE",
                    "Only those with this label; repeatable"),
        OPTION_LIMIT(&limit),
        OPTION_JSON(&as_json),
        {0},
    };
    const struct syntax syntax = {
        .summary = "Lists the sandboxes that have not ended, newest first.", .options = options};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    g_autoptr(GString) filter = selection_filter(&selection);
    listing_filter(filter, "past", is_past ? "true" : NULL);
    return listing_print("sandboxes", noun->columns, filter, limit, as_json);
}

static void show_row(json_t *sandbox)
{
    json_auto_t *rows = json_pack("[O]", sandbox);
    columns_print(columns, rows);
}

static void show_whole(json_t *sandbox)
{
    const json_t *limits = json_object_get(sandbox, "limits");
    g_autofree char *state = report_state(sandbox);
    g_autofree char *labels = report_labels(sandbox);
    report_row("sandbox", "%s", member_text(sandbox, "id"));
    report_row("state", "%s", state);
    report_row("message", "%s", member_text(sandbox, "message"));
    report_row("template", "%s", member_text(sandbox, "template"));
    report_row("limits", "%g CPU, %s of memory, %s of disk, %" PRId64 " processes",
               json_number_value(json_object_get(limits, "cpu")), member_text(limits, "memory"),
               member_text(limits, "disk"), member_number(limits, "processes"));
    report_row("labels", "%s", labels);
    report_row("created", "%s", member_text(sandbox, "created_at"));
    report_row("started", "%s", member_text(sandbox, "started_at"));
    report_row("expires", "%s", member_text(sandbox, "expires_at"));
    report_row("stopped", "%s", member_text(sandbox, "stopped_at"));
}

static void show_name(json_t *template)
{
    terminal_line("%s", member_text(template, "name"));
}

static void show_url(json_t *preview)
{
    terminal_line("%s", member_text(preview, "url"));
}

/* A verb that is one request. An operand after the id is `field` of its body. */
struct plain_verb {
    const char *operands, *summary;
    const char *field;
    bool needs_field;
    struct request request;
};

static int run_plain(struct plain_verb verb, int argc, char **argv)
{
    gboolean as_json = false;
    const struct syntax syntax = {
        verb.operands, verb.summary, (const GOptionEntry[]){OPTION_JSON(&as_json), {0}},
        .min_operands = 1 + verb.needs_field, .max_operands = verb.field ? 2 : 1};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    g_autofree char *word = argv[2] ? g_utf8_make_valid(argv[2], -1) : NULL;
    json_auto_t *body = verb.field ? json_pack("{ss*}", verb.field, word) : NULL;
    verb.request.body = body;
    return sandbox_request(argv[1], verb.request, as_json);
}

static int status(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    return run_plain((struct plain_verb){"ID", "Shows a sandbox, in any state.",
                                         .request = {"GET", "", .show = show_whole}},
                     argc, argv);
}

static int extend(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    return run_plain((struct plain_verb){"ID TIME",
                                         "Lets a sandbox live for TIME from now, as 30m.",
                                         "lifetime",
                                         true,
                                         {"POST", "/extend", .show = show_row}},
                     argc, argv);
}

static int pause_one(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    return run_plain((struct plain_verb){"ID", "Stores a sandbox's files, and ends its processes.",
                                         .request = {"POST", "/pause", .show = show_row}},
                     argc, argv);
}

static int resume(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    return run_plain((struct plain_verb){"ID [TIME]",
                                         "Starts a paused sandbox again, for TIME or its lifetime.",
                                         "lifetime",
                                         false,
                                         {"POST", "/resume", .show = show_row}},
                     argc, argv);
}

static int snapshot(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    return run_plain(
        (struct plain_verb){"ID [NAME]",
                            "Stores a sandbox's files as a template, and prints its name.",
                            "name",
                            false,
                            {"POST", "/snapshots", .show = show_name}},
        argc, argv);
}

static int preview(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    g_autofree char *expires = NULL;
    gboolean as_json = false;
    const GOptionEntry options[] = {
        OPTION_TEXT("expires", 0, &expires, "TIME", "How long the link works"),
        OPTION_JSON(&as_json),
        {0},
    };
    const struct syntax syntax = {"ID PORT", "Prints a link to a server in a sandbox.", options,
                                  .min_operands = 2, .max_operands = 2};
    gint64 port;
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    if (!g_ascii_string_to_signed(argv[2], 10, 1, UINT16_MAX, &port, NULL)) {
        cli_note("\"%s\" is not a port, which is from 1 to 65535", argv[2]);
        return EXIT_USAGE;
    }
    g_autofree char *valid = expires ? g_utf8_make_valid(expires, -1) : NULL;
    json_auto_t *body = json_pack("{sI ss*}", "port", (json_int_t)port, "expires", valid);
    return sandbox_request(argv[1], (struct request){"POST", "/previews", body, show_url}, as_json);
}

static int kill_some(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    gboolean as_json = false;
    const struct syntax syntax = {"ID...", "Ends sandboxes, in any state. Their files are gone.",
                                  (const GOptionEntry[]){OPTION_JSON(&as_json), {0}},
                                  .min_operands = 1, .max_operands = OPERANDS_ANY};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    int outcome = EXIT_SUCCESS;
    for (char **id = argv + 1; *id; id++) {
        outcome |= sandbox_request(*id, (struct request){"DELETE", .route = ""}, as_json);
    }
    return outcome;
}

int command_sandbox(int argc, char **argv)
{
    static const struct verb verbs[] = {
        {"create", verb_sandbox_create, "Start one, and print its id"},
        {"list", list, "List them"},
        {"status", status, "Show one"},
        {"exec", verb_sandbox_exec, "Run a command in one, as if it ran here"},
        {"shell", verb_sandbox_shell, "Open a terminal in one, or in a new one that ends with it"},
        {"logs", verb_sandbox_logs, "List what was run, or print a command's output"},
        {"signal", verb_sandbox_signal, "Send a signal to a command"},
        {"cp", verb_sandbox_cp, "Copy files and folders in or out"},
        {"ls", verb_sandbox_ls, "List a folder"},
        {"mv", verb_sandbox_mv, "Move a file or a folder"},
        {"rm", verb_sandbox_rm, "Remove files and folders"},
        {"watch", verb_sandbox_watch, "Print the changes in a folder as they happen"},
        {"preview", preview, "Make a link to one of its ports"},
        {"extend", extend, "Set how much longer it lives"},
        {"pause", pause_one, "Store its files, and stop it"},
        {"resume", resume, "Start it again"},
        {"snapshot", snapshot, "Store its files as a template"},
        {"kill", kill_some, "End it"},
        {0},
    };
    static const struct noun noun = {"sandbox", "Works in sandboxes that outlive one command.",
                                     verbs, .columns = columns};
    return noun_run(&noun, argc, argv);
}
