/* mayfly schema */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "config/settings.h"
#include "dispatcher/api/routes.h"
#include "dispatcher/resources/openapi.h"
#include "lib/base/array.h"
#include "lib/metrics/metrics.h"
#include "schemas/event.h"
#include "schemas/pipeline.h"
#include "schemas/schedule.h"
#include "schemas/shape.h"

static const struct field project = {SHAPE_OF(NULL, project_table)};
static const struct field schedule = {SHAPE_OF(NULL, schedule_table)};

static const struct subject {
    const char *name;
    const struct field *shape;
    json_t *(*describe)(void);
    char *(*print)(void); /* of what is not JSON */
} subjects[] = {
    {"job", .shape = &job_shape},
    {"result", .shape = &result_shape},
    {"event", .describe = event_describe},
    {"pipeline", .shape = &pipeline_shape},
    {"project", .shape = &project},
    {"schedule", .shape = &schedule},
    {"openapi", .describe = openapi_describe},
    {"routes", .describe = routes_describe},
    {"settings", .print = settings_example},
    {"metrics", .print = metrics_describe},
};

static char *describe(const struct subject *subject)
{
    if (subject->print) {
        return subject->print();
    }
    json_auto_t *document = subject->shape ? field_describe(subject->shape) : subject->describe();
    json_auto_t *schema =
        json_pack("{ss ss+}", "$schema", "https://json-schema.org/draft/2020-12/schema", "title",
                  "mayfly ", subject->name);
    bool is_schema =
        !json_object_get(document, "openapi") && json_object_update_missing(schema, document) == 0;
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
    struct syntax syntax = {
        operands,
        "Print a document's JSON Schema, the API's description, the settings or the metrics.",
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
