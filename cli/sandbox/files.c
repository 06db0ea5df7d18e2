/* The verbs that look at a sandbox's files, or change them in place. */
#include "cli/listing.h"
#include "cli/member.h"
#include "cli/sandbox/verbs.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"

static char *describe_name(const json_t *entry)
{
    const char *target = member_text(entry, "target");
    bool is_folder = g_str_equal(member_text(entry, "type"), "folder");
    const char *mark = *target ? " -> " : is_folder ? "/" : "";
    return g_strconcat(member_text(entry, "name"), mark, target, NULL);
}

static void show_entries(json_t *answer)
{
    static const struct column columns[] = {
        {"MODE", .member = "mode"},          {"OWNER", .member = "owner"},
        {"SIZE", .member = "size"},          {"MODIFIED", .member = "modified_at"},
        {"NAME", .describe = describe_name}, {0},
    };
    json_t *own = json_object_get(answer, "entry");
    json_t *entries = json_object_get(answer, "entries");
    bool is_folder = g_str_equal(member_text(own, "type"), "folder");
    json_auto_t *rows = is_folder ? json_incref(entries) : json_pack("[O]", own);
    columns_print(columns, rows);
}

/* What these verbs all take. Starts zeroed. */
struct file_options {
    char *user;
    gboolean as_json;
};

static void file_options_clear(struct file_options *options)
{
    g_free(options->user);
}

static GString *route_of(const struct file_options *options, const char *name, const char *path)
{
    return box_file_route(&(struct box){.user = options->user}, name, path);
}

int verb_sandbox_ls(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    CLEANUP(file_options_clear) struct file_options given = {0};
    const GOptionEntry options[] = {
        OPTION_FILES_USER(&given.user), OPTION_JSON(&given.as_json), {0}};
    const struct syntax syntax = {"ID [PATH]", "Lists a folder of a sandbox, or shows one file.",
                                  options, .min_operands = 1, .max_operands = 2};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    struct error err;
    CLEANUP(box_close) struct box box = {.user = given.user};
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    if (!box_open(&box, argv[1], &err) || !box_list(&box, argv[2] ?: ".", &reply, &err)) {
        return cli_fail(&err);
    }
    if (given.as_json) {
        terminal_json(reply.json);
    } else {
        show_entries(reply.json);
    }
    return EXIT_SUCCESS;
}

int verb_sandbox_mv(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    CLEANUP(file_options_clear) struct file_options given = {0};
    const GOptionEntry options[] = {OPTION_FILES_USER(&given.user), {0}};
    const struct syntax syntax = {"ID PATH NEW_PATH", "Moves a file or a folder within a sandbox.",
                                  options, .min_operands = 3, .max_operands = 3};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    g_autoptr(GString) route = route_of(&given, "move", argv[2]);
    listing_filter(route, "to", argv[3]);
    return sandbox_request(argv[1], (struct request){"POST", .route = route->str}, false);
}

int verb_sandbox_rm(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    CLEANUP(file_options_clear) struct file_options given = {0};
    const GOptionEntry options[] = {OPTION_FILES_USER(&given.user), {0}};
    const struct syntax syntax = {
        "ID PATH...", "Removes files from a sandbox, and folders with all that they hold.", options,
        .min_operands = 2, .max_operands = OPERANDS_ANY};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    int status = EXIT_SUCCESS;
    for (char **path = argv + 2; *path; path++) {
        g_autoptr(GString) route = route_of(&given, "files", *path);
        status |= sandbox_request(argv[1], (struct request){"DELETE", .route = route->str}, false);
    }
    return status;
}

static bool print_change(void *options, json_t *change, struct error *err)
{
    if (((const struct file_options *)options)->as_json) {
        terminal_json(change);
    } else if (json_object_get(change, "change")) {
        terminal_line("%-10s %s", member_text(change, "change"), member_text(change, "name"));
    }
    return terminal_flush(err);
}

int verb_sandbox_watch(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    CLEANUP(file_options_clear) struct file_options given = {0};
    gboolean is_recursive = false;
    const GOptionEntry options[] = {
        OPTION_FLAG("recursive", 'r', &is_recursive, "Watch the folders below it too"),
        OPTION_FILES_USER(&given.user),
        OPTION_JSON(&given.as_json),
        {0},
    };
    const struct syntax syntax = {"ID [PATH]",
                                  "Prints the changes in a folder of a sandbox as they happen.",
                                  options, .min_operands = 1, .max_operands = 2};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    g_autoptr(GString) route = route_of(&given, "watch", argv[2] ?: ".");
    listing_filter(route, "recursive", is_recursive ? "true" : NULL);
    struct error err;
    CLEANUP(box_close) struct box box = {0};
    return box_open(&box, argv[1], &err) &&
                   box_read_lines(&box, route->str, NULL, print_change, &given, &err)
               ? EXIT_SUCCESS
               : cli_fail(&err);
}
