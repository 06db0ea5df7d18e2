/* mayfly template */
#include <string.h>

#include "cli/field_options.h"
#include "cli/member.h"
#include "cli/options.h"
#include "cli/template_client.h"
#include "cli/terminal.h"
#include "cli/verbs.h"
#include "lib/base/array.h"
#include "lib/base/cleanup.h"

#define OPTION_INSECURE(options)                                       \
    OPTION_FLAG("insecure-registry", 0, &(options)->insecure_registry, \
                "Let a registry speak plain HTTP, or have any certificate")

static char *describe_size(const json_t *row)
{
    return g_strdup(units_round_size(member_number(row, "size")).text);
}

static const struct column columns[] = {
    {"TEMPLATE", .member = "name"},
    {"LAYERS", .member = "layers"},
    {"SIZE", .describe = describe_size},
    {"UPDATED", .member = "updated_at"},
    {"ID", .member = "id"},
    {0},
};

/* Before any work is done for it. */
static bool check_order(json_t *order, struct error *err)
{
    return table_read(&template_order_table, order, TYPING_STRICT, &(struct template_order){0},
                      err) ||
           document_name_field(err);
}

static json_t *text_of(const char *word)
{
    g_autofree char *valid = word ? g_utf8_make_valid(word, -1) : NULL;
    return json_string(valid);
}

static json_t *read_pairs(char **pairs, struct error *err)
{
    json_auto_t *map = json_object();
    for (char **pair = pairs; pair && *pair; pair++) {
        g_auto(GStrv) parts = g_strsplit(*pair, "=", 2);
        const char *value = parts[0] ? parts[1] ?: g_getenv(parts[0]) : NULL;
        if (!value || json_object_set_new(map, parts[0], json_string(value)) != 0) {
            error_record(err, ERROR_INVALID, "\"%.80s\" is not NAME=VALUE in UTF-8", *pair);
            return NULL;
        }
    }
    return json_incref(map);
}

/* Consumes `made`, which is NULL after a failure. */
static int give_name(struct api *api, json_t *made, json_t *order, bool as_json, struct error *err)
{
    json_object_set(order, "from", json_object_get(made, "id"));
    json_auto_t *named = made ? template_make(api, order, err) : NULL;
    json_decref(made);
    if (!named) {
        return cli_fail(err);
    }
    if (as_json) {
        terminal_json(named);
    } else {
        terminal_line("%s", member_text(named, "id"));
    }
    return EXIT_SUCCESS;
}

static int import(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    gboolean as_json = false;
    struct import_options options = {.no_cache = true};
    g_auto(GStrv) variables = NULL;
    g_autofree char *user = NULL;
    const GOptionEntry entries[] = {
        OPTION_LIST("env", 'e', &variables, "NAME[=VALUE]",
                    "Set a variable for its jobs; repeatable"),
        OPTION_TEXT("user", 'u', &user, "USER[:GROUP]", "Whom its jobs run as"),
        OPTION_INSECURE(&options),
        OPTION_JSON(&as_json),
        {0},
    };
    const struct syntax syntax = {
        "NAME SOURCE",
        "Makes a template of a root filesystem as a tar file (plain, gzip or zstd), of an\n"
        "image's OCI or Docker archive or OCI folder, or of docker://IMAGE in a registry.",
        entries, .min_operands = 2, .max_operands = 2};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    struct error err;
    json_t *env = read_pairs(variables, &err);
    json_auto_t *order =
        env ? json_pack("{so so so*}", "name", text_of(argv[1]), "env", env, "user", text_of(user))
            : NULL;
    if (!order || !check_order(order, &err)) {
        cli_fail(&err);
        return EXIT_USAGE;
    }
    CLEANUP(api_drop) struct api *api = api_new(&err);
    return give_name(api, api ? template_import(api, argv[2], options, &err) : NULL, order, as_json,
                     &err);
}

static const struct limit_option {
    const char *name, *value, *usual, *help;
} limit_options[] = {
    {"cpu", "N", NULL, "Cores for each step"},
    {"memory", "SIZE", "1GiB", "Memory for each step (default: 1GiB)"},
    {"disk", "SIZE", "4GiB", "Room for what one step writes (default: 4GiB)"},
    {"processes", "N", NULL, "Most processes and threads of a step"},
    {"timeout", "TIME", "1h", "Time for each step (default: 1h)"},
};

/* The options of `build`, as they were typed. */
struct words {
    char *file, *network, *queue;
    GStrv arguments, secrets;
    char *limits[ARRAY_LENGTH(limit_options)];
    struct import_options import;
    gboolean as_json;
};

static void words_clear(struct words *words)
{
    g_free(words->file);
    g_free(words->network);
    g_free(words->queue);
    g_strfreev(words->arguments);
    g_strfreev(words->secrets);
    for (size_t i = 0; i < ARRAY_LENGTH(limit_options); i++) {
        g_free(words->limits[i]);
    }
}

static bool parse_build(struct words *words, int *argc, char **argv)
{
    const GOptionEntry own[] = {
        OPTION_TEXT("file", 'f', &words->file, "FILE|-",
                    "The Dockerfile (default: DIR/Dockerfile)"),
        OPTION_LIST("build-arg", 0, &words->arguments, "NAME[=VALUE]",
                    "A value for an ARG; repeatable"),
        OPTION_TEXT("network", 0, &words->network, "MODE",
                    "What RUN can reach: none (default), internet, or HOST,..."),
        OPTION_LIST("secret", 0, &words->secrets, "NAME",
                    "Give RUN one of the project's secrets as a variable; repeatable"),
        OPTION_TEXT("queue", 0, &words->queue, "NAME", "The queue for its jobs"),
        OPTION_FLAG("no-cache", 0, &words->import.no_cache, "Run every step anew"),
        OPTION_INSECURE(&words->import),
        OPTION_JSON(&words->as_json),
    };
    GOptionEntry entries[ARRAY_LENGTH(own) + ARRAY_LENGTH(limit_options) + 1] = {0};
    memcpy(entries, own, sizeof own);
    for (size_t i = 0; i < ARRAY_LENGTH(limit_options); i++) {
        const struct limit_option *option = &limit_options[i];
        entries[ARRAY_LENGTH(own) + i] = (GOptionEntry)OPTION_TEXT(
            option->name, 0, &words->limits[i], option->value, option->help);
    }
    const struct syntax syntax = {
        "NAME DIR",
        "Makes a template from a Dockerfile. Each RUN is a job, whose changes become a\n"
        "layer that later builds use again. Prints the template's id.",
        entries, .min_operands = 2, .max_operands = 2};
    return cli_parse(&syntax, argc, argv);
}

static json_t *list_of(char **words)
{
    json_t *list = words ? json_array() : NULL;
    for (; words && *words; words++) {
        json_array_append_new(list, text_of(*words));
    }
    return list;
}

static json_t *job_fields_of(const struct words *words)
{
    json_auto_t *network = text_of(words->network);
    json_t *limits = json_object();
    for (size_t i = 0; i < ARRAY_LENGTH(limit_options); i++) {
        json_object_set_new(limits, limit_options[i].name,
                            text_of(words->limits[i] ?: limit_options[i].usual));
    }
    return json_pack("{so so* so* so*}", "limits", limits, "queue", text_of(words->queue),
                     "secrets", list_of(words->secrets), "network",
                     network ? network_of(json_string_value(network)) : NULL);
}

static int build(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    CLEANUP(words_clear) struct words words = {0};
    if (!parse_build(&words, &argc, argv)) {
        return EXIT_USAGE;
    }
    struct error err;
    json_auto_t *arguments = read_pairs(words.arguments, &err);
    json_auto_t *order = json_pack("{so}", "name", text_of(argv[1]));
    if (!arguments || !check_order(order, &err)) {
        cli_fail(&err);
        return EXIT_USAGE;
    }
    json_auto_t *job_fields = job_fields_of(&words);
    struct build_options options = {argv[2], words.file, arguments, job_fields, words.import};
    CLEANUP(api_drop) struct api *api = api_new(&err);
    return give_name(api, api ? template_build(api, &options, &err) : NULL, order, words.as_json,
                     &err);
}

static void print_manifest(const json_t *manifest)
{
    terminal_line("user: %s", json_string_value(json_object_get(manifest, "user")) ?: "uid 1000");
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(manifest, "env"), name, value) {
        terminal_line("env: %s=%s", name, json_string_value(value) ?: "");
    }
    for (const char *const *key = (const char *[]){"start", "ready", NULL}; *key; key++) {
        if (json_object_get(manifest, *key)) {
            terminal_line("%s: %s", *key, member_text(manifest, *key));
        }
    }
    const json_t *layers = json_object_get(manifest, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        terminal_line("layer: %s %s", member_text(layer, "blob"),
                      units_round_size(member_number(layer, "size")).text);
    }
}

static int show(const struct noun *noun, int argc, char **argv)
{
    gboolean as_json = false;
    const struct syntax syntax = {"NAME|ID", "Shows a template's user, variables and layers.",
                                  (const GOptionEntry[]){OPTION_JSON(&as_json), {0}},
                                  .min_operands = 1, .max_operands = 1};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    struct error err;
    CLEANUP(api_drop) struct api *api = api_new(&err);
    json_auto_t *template = api ? template_find(api, argv[1], &err) : NULL;
    if (!template) {
        return cli_fail(&err);
    }
    if (as_json) {
        terminal_json(template);
    } else {
        noun_print_row(noun, template);
        print_manifest(json_object_get(template, "manifest"));
    }
    return EXIT_SUCCESS;
}

int command_template(int argc, char **argv)
{
    static const struct verb verbs[] = {
        {"build", build, "Make one from a Dockerfile"},
        {"import", import, "Make one from a tar file or an image"},
        {"list", verb_list, "List them"},
        {"show", show, "Show one's user, variables and layers"},
        {"rm", verb_remove, "Take a name away. Jobs that were submitted with it still run"},
        {0},
    };
    static const struct noun noun = {"template", "Manages the root filesystems that jobs run in.",
                                     verbs, &entry_name_rule, columns};
    return noun_run(&noun, argc, argv);
}
