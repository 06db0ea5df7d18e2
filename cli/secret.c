/* mayfly secret */
#include <unistd.h>

#include "cli/input_file.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "cli/verbs.h"
#include "lib/base/cleanup.h"
#include "state/secrets.h"

static bool read_value(const char *given, const char *file, GString *value, struct error *err)
{
    if (given && file) {
        return error_set(err, ERROR_INVALID, "give VALUE or --file, and not both");
    }
    if (given || (!file && isatty(STDIN_FILENO))) {
        g_string_assign(value, given ?: getpass("Value: ") ?: "");
        return true;
    }
    if (!input_file_read(file ?: "-", SECRET_MAX_BYTES, value, err)) {
        return error_wrap(err, "%s", input_file_name(file ?: "-"));
    }
    /* As `echo` or an editor leaves one. */
    for (const char *end = "\n\r";
         !file && *end && value->len > 0 && value->str[value->len - 1] == *end; end++) {
        g_string_truncate(value, value->len - 1);
    }
    return true;
}

static int set(const struct noun *noun, int argc, char **argv)
{
    gboolean as_json = false;
    g_autofree char *file = NULL;
    const GOptionEntry options[] = {
        OPTION_TEXT("file", 0, &file, "FILE|-", "Take the value from here, byte for byte"),
        OPTION_JSON(&as_json),
        {0},
    };
    const struct syntax syntax = {
        "NAME [VALUE]",
        "Stores a secret. Without VALUE, which others on this machine can see, it is\n"
        "asked for, or read from standard input less its last line end.",
        options, .min_operands = 1, .max_operands = 2};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    struct error err;
    g_autoptr(GString) value = g_string_new(NULL);
    g_autofree char *path = noun_path(noun, argv[1], &err);
    if (!path || !read_value(argv[2], file, value, &err)) {
        return cli_fail(&err);
    }
    g_autofree char *base64 = g_base64_encode((const guchar *)value->str, value->len);
    json_auto_t *body = json_pack("{ss}", "base64", base64);
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    if (!verb_call("PUT", path, body, &reply, &err)) {
        return cli_fail(&err);
    }
    if (as_json) {
        terminal_json(reply.json);
    }
    return EXIT_SUCCESS;
}

int command_secret(int argc, char **argv)
{
    static const struct verb verbs[] = {
        {"set", set, "Store a secret, or replace it"},
        {"list", verb_list, "List their names. No command shows a value"},
        {"rm", verb_remove, "Delete one"},
        {0},
    };
    static const struct column columns[] = {
        {"SECRET", .member = "name"}, {"UPDATED", .member = "updated_at"}, {0}};
    static const struct noun noun = {"secret", "Manages a project's secrets.", verbs,
                                     &secret_name_rule, columns};
    return noun_run(&noun, argc, argv);
}
