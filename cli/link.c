#include "cli/member.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "cli/verbs.h"
#include "lib/base/cleanup.h"

static json_t *text_or_null(const char *text)
{
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
    return json_string(valid);
}

int command_link(int argc, char **argv)
{
    gboolean as_json = false;
    g_autofree char *expires = NULL;
    const GOptionEntry options[] = {
        OPTION_TEXT("expires", 0, &expires, "TIME", "How long it works, up to 30d (default: 1h)"),
        OPTION_JSON(&as_json),
        {0},
    };
    const struct syntax syntax = {
        .operands = "ID [PATH]",
        .summary = "Prints a link by which anyone can fetch one of a job's outputs, with no key.\n"
                   "Without PATH, it is to a tar archive of them all.",
        .options = options,
        .min_operands = 1,
        .max_operands = 2,
    };
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    g_autofree char *id = g_uri_escape_string(argv[1], NULL, false);
    g_autofree char *path = g_strdup_printf("/v1/jobs/%s/links", id);
    json_auto_t *wish =
        json_pack("{so* so*}", "path", text_or_null(argv[2]), "expires", text_or_null(expires));
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    struct error err;
    if (!verb_call("POST", path, wish, &reply, &err)) {
        return cli_fail(&err);
    }
    if (as_json) {
        terminal_json(reply.json);
    } else {
        terminal_line("%s", member_text(reply.json, "url"));
    }
    return EXIT_SUCCESS;
}
