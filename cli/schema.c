/* mayfly schema */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "config/settings.h"
#include "schemas/event.h"

static const char *const subjects[] = {"job", "result", "event", "settings", NULL};

static char *describe(const char *subject)
{
    if (g_str_equal(subject, "settings")) {
        return settings_example();
    }
    json_auto_t *schema =
        json_pack("{ss ss+}", "$schema", "https://json-schema.org/draft/2020-12/schema", "title",
                  "mayfly ", subject);
    json_object_update_new(schema, g_str_equal(subject, "job")      ? table_describe(&job_table)
                                   : g_str_equal(subject, "result") ? result_describe()
                                                                    : event_describe());
    g_autofree char *text = json_dumps(schema, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
    return g_strconcat(text, "\n", NULL);
}

int command_schema(int argc, char **argv)
{
    struct syntax syntax = {"job|result|event|settings",
                            "Print a document's JSON Schema, or a settings file to start from.",
                            .min_operands = 1, .max_operands = 1};
    struct error err;
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    if (!g_strv_contains(subjects, argv[1])) {
        field_suggest("unknown document", argv[1], subjects, &err);
        cli_fail(&err);
        return EXIT_USAGE;
    }
    g_autofree char *text = describe(argv[1]);
    fputs(text, stdout);
    return terminal_flush(&err) ? EXIT_SUCCESS : cli_fail(&err);
}
