/* mayfly schema */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "config/settings.h"
#include "dispatcher/api/routes.h"
#include "lib/base/array.h"
#include "schemas/event.h"
#include "schemas/pipeline.h"
#include "schemas/schedule.h"

/* A row with neither a table nor a function is the settings' example. */
static const struct subject {
    const char *name;
    const struct table *table;
    json_t *(*describe)(void);
} subjects[] = {
    {"job", .describe = job_describe},       {"result", .describe = result_describe},
    {"event", .describe = event_describe},   {"pipeline", .describe = pipeline_describe},
    {"project", .table = &project_table},    {"schedule", .table = &schedule_table},
    {"routes", .describe = routes_describe}, {.name = "settings"},
};

static char *describe(const struct subject *subject)
{
    if (!subject->table && !subject->describe) {
        return settings_example();
    }
    json_auto_t *document = subject->table ? table_describe(subject->table) : subject->describe();
    json_auto_t *schema =
        json_pack("{ss ss+}", "$schema", "https://json-schema.org/draft/2020-12/schema", "title",
                  "mayfly ", subject->name);
    bool is_schema = json_object_update(schema, document) == 0;
    g_autofree char *text =
        json_dumps(is_schema ? schema : document, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
    return g_strconcat(text, "\n", NULL);
}

int command_schema(int argc, char **argv)
{
    const char *names[ARRAY_LENGTH(subjects) + 1] = {NULL};
    for (size_t i = 0; i < ARRAY_LENGTH(subjects); i++) {
        names[i] = subjects[i].name;
    }
    g_autofree char *operands = g_strjoinv("|", (char **)names);
    struct syntax syntax = {operands,
                            "Print a document's JSON Schema, the API's routes, or a settings file.",
                            .min_operands = 1, .max_operands = 1, .is_local = true};
    struct error err;
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(subjects); i++) {
        if (g_str_equal(names[i], argv[1])) {
            g_autofree char *text = describe(&subjects[i]);
            fputs(text, stdout);
            return terminal_flush(&err) ? EXIT_SUCCESS : cli_fail(&err);
        }
    }
    field_suggest("unknown document", argv[1], names, &err);
    cli_fail(&err);
    return EXIT_USAGE;
}
