/* mayfly key */
#include "cli/member.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "cli/verbs.h"
#include "lib/base/cleanup.h"
#include "schemas/names.h"

static char *describe_secrets(const json_t *row)
{
    const json_t *names = json_object_get(row, "secrets");
    GString *text = g_string_new(!json_is_array(names)    ? "all"
                                 : json_array_size(names) ? ""
                                                          : "none");
    for (size_t i = 0; i < json_array_size(names); i++) {
        g_string_append_printf(text, "%s%s", i ? "," : "",
                               json_string_value(json_array_get(names, i)) ?: "");
    }
    return g_string_free(text, false);
}

static json_t *clean_text(const char *word)
{
    g_autofree char *text = word ? terminal_clean(word) : NULL;
    return text ? json_string(text) : NULL;
}

static int create(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    gboolean as_json = false;
    gboolean no_secrets = false;
    g_autofree char *scope = NULL;
    g_auto(GStrv) secrets = NULL;
    const GOptionEntry options[] = {
        OPTION_TEXT("scope", 0, &scope, "SCOPE", "read, submit (the default) or admin"),
        OPTION_LIST("secret", 0, &secrets, "NAME", "Its jobs may use only these; repeatable"),
        OPTION_FLAG("no-secrets", 0, &no_secrets, "Its jobs may use none"),
        OPTION_JSON(&as_json),
        {0},
    };
    const struct syntax syntax = {"[NAME]", "Makes a key and prints it. It cannot be shown again.",
                                  options, .max_operands = 1};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    json_t *names = secrets || no_secrets ? json_array() : NULL;
    for (char **name = secrets; name && *name && !no_secrets; name++) {
        json_array_append_new(names, clean_text(*name));
    }
    json_auto_t *body = json_pack("{so* so* so*}", "name", clean_text(argv[1]), "scope",
                                  clean_text(scope), "secrets", names);
    struct error err;
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    if (!verb_call("POST", "/v1/keys", body, &reply, &err)) {
        return cli_fail(&err);
    }
    if (as_json) {
        terminal_json(reply.json);
    } else {
        terminal_line("%s", member_text(reply.json, "key"));
    }
    return EXIT_SUCCESS;
}

int command_key(int argc, char **argv)
{
    static const struct verb verbs[] = {
        {"create", create, "Make a key, and print it"},
        {"list", verb_list, "List the keys"},
        {"show", verb_show, "Show what one may do"},
        {"revoke", verb_remove, "Make one useless"},
        {"rm", verb_remove, "The same"},
        {0},
    };
    static const struct column columns[] = {
        {"KEY", .member = "name"},
        {"SCOPE", .member = "scope"},
        {"CREATED", .member = "created_at"},
        {"SECRETS", .describe = describe_secrets},
        {0},
    };
    static const struct noun noun = {"key", "Manages a project's API keys.", verbs,
                                     &entry_name_rule, columns};
    return noun_run(&noun, argc, argv);
}
