/* mayfly project */
#include "schemas/project.h"

#include "cli/input_file.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "cli/verbs.h"
#include "lib/base/cleanup.h"

static char *describe(const json_t *value, const char *otherwise)
{
    if (json_is_integer(value)) {
        return g_strdup_printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    }
    return g_strdup(json_string_value(value) ?: otherwise);
}

static char *describe_running(const json_t *row)
{
    return describe(json_object_get(json_object_get(row, "quotas"), "running"), "-");
}

static char *describe_waiting(const json_t *row)
{
    return describe(json_object_get(json_object_get(row, "quotas"), "waiting"), "-");
}

static char *describe_network(const json_t *row)
{
    return describe(json_object_get(row, "network"), "a list");
}

static struct project *read_file(const char *path, struct error *err)
{
    g_autoptr(GString) text = g_string_new(NULL);
    json_auto_t *document = input_file_read_text(path, PROJECT_MAX_BYTES, text, err)
                                ? document_from_yaml(text->str, text->len, err)
                                : NULL;
    struct project *project = document ? project_read(document, TYPING_LOOSE, err) : NULL;
    if (document && !project) {
        size_t line = document_find_line(text->str, text->len, err->field);
        document_name_field(err);
        error_record_context(err, "line %zu", line);
    }
    if (!project) {
        error_record_context(err, "%s", input_file_name(path));
    }
    return project;
}

static int store(const struct noun *noun, const char *method, const char *path,
                 const json_t *document, bool as_json)
{
    struct error err;
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    if (!verb_call(method, path, document, &reply, &err)) {
        return cli_fail(&err);
    }
    if (as_json) {
        terminal_json(reply.json);
    } else {
        noun_print_row(noun, reply.json);
    }
    return EXIT_SUCCESS;
}

static int apply(const struct noun *noun, int argc, char **argv)
{
    gboolean as_json = false;
    const struct syntax syntax = {
        "FILE|-", "Makes the project that the YAML or JSON describes, or replaces its settings.",
        (const GOptionEntry[]){OPTION_JSON(&as_json), {0}}, .min_operands = 1, .max_operands = 1};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    struct error err;
    CLEANUP(project_drop) struct project *project = read_file(argv[1], &err);
    if (!project) {
        return cli_fail(&err);
    }
    g_autofree char *path = noun_path(noun, project->name, &err);
    json_auto_t *document = project_write(project);
    return store(noun, "PUT", path, document, as_json);
}

static int create(const struct noun *noun, int argc, char **argv)
{
    gboolean as_json = false;
    const struct syntax syntax = {"NAME", "Makes a project with the usual settings.",
                                  (const GOptionEntry[]){OPTION_JSON(&as_json), {0}},
                                  .min_operands = 1, .max_operands = 1};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    g_autofree char *name = terminal_clean(argv[1]);
    json_auto_t *document = json_pack("{ss}", "name", name);
    return store(noun, "POST", "/v1/projects", document, as_json);
}

int command_project(int argc, char **argv)
{
    static const struct verb verbs[] = {
        {"apply", apply, "Make or change a project, from a file"},
        {"create", create, "Make a project with the usual settings"},
        {"list", verb_list, "List the projects"},
        {"show", verb_show, "Show one. With --json, as a file that `apply` takes"},
        {"rm", verb_remove, "Delete one, with its keys, secrets, templates and schedules"},
        {0},
    };
    static const struct column columns[] = {
        {"PROJECT", .member = "name"},
        {"MOST RUNNING", .describe = describe_running},
        {"MOST WAITING", .describe = describe_waiting},
        {"NETWORK", .describe = describe_network},
        {0},
    };
    static const struct noun noun = {"project",
                                     "Manages the fleet's tenants, with the operator's key.", verbs,
                                     &project_name_rule, columns};
    return noun_run(&noun, argc, argv);
}
