/* Every file is checked before any schedule is sent. */
#include "cli/schedule_files.h"

#include <string.h>

#include "cli/input_file.h"
#include "cli/member.h"
#include "cli/options.h"
#include "cli/submission.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"
#include "schemas/crontab.h"
#include "schemas/schedule.h"

#define FILE_MAX_BYTES (64 * MIB)

/*
 * A plan is a JSON object of {"schedule", "file"} by name. Each schedule is strictly typed, and
 * leaves out what its file does.
 */
static bool plan_add(json_t *plan, json_t *document, enum typing typing, const char *file,
                     struct error *err)
{
    CLEANUP(schedule_clear) struct schedule schedule = {0};
    if (!schedule_read(&schedule, document, typing, err)) {
        return false;
    }
    const json_t *other = json_object_get(plan, schedule.name);
    if (other) {
        error_record(err, ERROR_INVALID, "\"%s\" is also the name of a schedule in %s",
                     schedule.name, member_text(other, "file"));
        return error_in_field(err, "name");
    }
    json_auto_t *typed = schedule_write(&schedule);
    if (schedule.pipeline) {
        json_object_set_new(typed, "pipeline", pipeline_write_given(schedule.pipeline));
    } else if (json_object_set_new(typed, "job",
                                   submission_check(schedule.job->document, typing, err)) != 0) {
        return error_in_field(err, "job");
    }
    const json_t *paused = json_object_get(document, "paused");
    if (paused && !json_is_null(paused)) {
        json_object_set_new(typed, "paused", json_boolean(schedule.paused));
    }
    g_autofree char *shown = terminal_clean(file);
    json_object_set_new(plan, schedule.name,
                        json_pack("{sO ss}", "schedule", typed, "file", shown));
    return true;
}

/* A file has one schedule, or a list of them. */
static bool plan_add_text(json_t *plan, const char *path, const GString *text, struct error *err)
{
    enum typing typing;
    json_auto_t *document = input_file_parse(path, text, &typing, err);
    if (!document) {
        return g_regex_match_simple("cron:[ \\t]+[*@]", text->str, 0, 0) &&
               error_set(err, err->kind, "%s; put a cron that starts with * or @ in quotes",
                         err->message);
    }
    bool is_list = json_is_array(document);
    size_t count = is_list ? json_array_size(document) : !json_is_null(document);
    for (size_t i = 0; i < count; i++) {
        if (!plan_add(plan, is_list ? json_array_get(document, i) : document, typing,
                      input_file_name(path), err)) {
            g_autofree char *field =
                is_list ? g_strdup_printf("[%zu]%s%s", i, *err->field ? "." : "", err->field)
                        : g_strdup(err->field);
            document_name_field(err);
            return error_wrap(err, "line %zu", document_find_line(text->str, text->len, field));
        }
    }
    return count > 0 || error_set(err, ERROR_INVALID, "holds no schedule");
}

static bool plan_add_file(json_t *plan, const char *path, struct error *err)
{
    g_autoptr(GString) text = g_string_new(NULL);
    return (input_file_read_text(path, FILE_MAX_BYTES, text, err) &&
            plan_add_text(plan, path, text, err)) ||
           error_wrap(err, "%s", input_file_name(path));
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool plan_add_path(json_t *plan, const char *path, struct error *err)
{
    g_autoptr(GDir) folder = g_str_equal(path, "-") ? NULL : g_dir_open(path, 0, NULL);
    if (!folder) {
        return plan_add_file(plan, path, err);
    }
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (const char *name; (name = g_dir_read_name(folder));) {
        if (g_regex_match_simple("^[^.].*\\.(ya?ml|json)\\z", name, G_REGEX_RAW | G_REGEX_CASELESS,
                                 0)) {
            g_ptr_array_add(paths, g_build_filename(path, name, NULL));
        }
    }
    g_ptr_array_sort(paths, compare_paths);
    for (guint i = 0; i < paths->len; i++) {
        if (!plan_add_file(plan, paths->pdata[i], err)) {
            return false;
        }
    }
    return paths->len > 0 ||
           error_set(err, ERROR_INVALID, "%s: holds no .yaml, .yml or .json file", path);
}

struct plan_options {
    gboolean as_json, is_dry;
    const char *pruned_prefix; /* or NULL */
};

/* Adds the answer to `changes`. */
static bool change(struct api *api, const char *name, const json_t *schedule, json_t *changes,
                   struct error *err)
{
    g_autofree char *path = g_strconcat("/v1/schedules/", name, NULL);
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    if (!api_call_patiently(api, schedule ? "PUT" : "DELETE", path, schedule, &reply, err)) {
        return error_wrap(err, "%s", name);
    }
    json_array_append_new(changes,
                          json_pack("{ss ss sO?}", "name", name, "change",
                                    schedule ? member_text(reply.json, "change") : "deleted",
                                    "next_at", json_object_get(reply.json, "next_at")));
    return true;
}

static bool prune(struct api *api, const json_t *plan, const char *prefix, json_t *changes,
                  struct error *err)
{
    json_auto_t *all = verb_fetch_all("schedules", err);
    /* Only names that an import can have made. */
    g_autofree char *escaped = g_regex_escape_string(prefix, -1);
    g_autofree char *pattern = g_strconcat("^", escaped, "-(.*-)?[0-9a-f]{6}(-[0-9]+)?$", NULL);
    for (size_t i = 0; i < json_array_size(all); i++) {
        const char *name = member_text(json_array_get(all, i), "name");
        if (g_str_has_prefix(name, prefix) && g_regex_match_simple(pattern, name, 0, 0) &&
            !json_object_get(plan, name) && !change(api, name, NULL, changes, err)) {
            return false;
        }
    }
    return all != NULL;
}

static bool send_plan(json_t *plan, const char *pruned_prefix, json_t *changes, struct error *err)
{
    CLEANUP(api_drop) struct api *api = api_new(err);
    if (!api) {
        return false;
    }
    const char *name;
    json_t *item;
    json_object_foreach (plan, name, item) {
        if (!change(api, name, json_object_get(item, "schedule"), changes, err)) {
            return error_wrap(err, "%s", member_text(item, "file"));
        }
    }
    return !pruned_prefix || prune(api, plan, pruned_prefix, changes, err);
}

static char *describe_command(const json_t *row)
{
    const json_t *command = json_object_get(json_object_get(row, "job"), "command");
    return json_is_array(command) ? json_dumps(command, 0)
                                  : g_strdup(json_string_value(command) ?: "(a pipeline)");
}

static void print_plan(json_t *plan, bool as_json)
{
    static const struct column columns[] = {{"SCHEDULE", .member = "name"},
                                            {"CRON", .member = "cron"},
                                            {"TIMEZONE", .member = "timezone"},
                                            {"COMMAND", .describe = describe_command},
                                            {0}};
    json_auto_t *schedules = json_array();
    for (void *at = json_object_iter(plan); at; at = json_object_iter_next(plan, at)) {
        json_array_append(schedules, json_object_get(json_object_iter_value(at), "schedule"));
    }
    if (as_json) {
        terminal_json(schedules);
    } else {
        columns_print(columns, schedules);
    }
}

static int carry_out(json_t *plan, struct plan_options options)
{
    static const struct column columns[] = {{"SCHEDULE", .member = "name"},
                                            {"CHANGE", .member = "change"},
                                            {"NEXT", .member = "next_at"},
                                            {0}};
    if (options.is_dry) {
        print_plan(plan, options.as_json);
        return EXIT_SUCCESS;
    }
    json_auto_t *changes = json_array();
    json_auto_t *answer = json_pack("{sO}", "schedules", changes);
    struct error err;
    bool is_sent = send_plan(plan, options.pruned_prefix, changes, &err);
    if (options.as_json) {
        terminal_json(answer);
    } else if (json_array_size(changes) > 0) {
        columns_print(columns, changes);
    }
    return is_sent ? EXIT_SUCCESS : cli_fail(&err);
}

#define PLAN_OPTIONS(options)                                                               \
    OPTION_FLAG("dry-run", 'n', &(options)->is_dry, "Check and show them, with no server"), \
        OPTION_JSON(&(options)->as_json)

int schedule_apply(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    struct plan_options options = {0};
    const struct syntax syntax = {
        "FILE|FOLDER|-...", "Makes or changes the schedules that YAML or JSON files describe.",
        (const GOptionEntry[]){PLAN_OPTIONS(&options), {0}}, .min_operands = 1,
        .max_operands = OPERANDS_ANY};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    json_auto_t *plan = json_object();
    struct error err;
    for (int i = 1; i < argc; i++) {
        if (!plan_add_path(plan, argv[i], &err)) {
            return cli_fail(&err);
        }
    }
    return carry_out(plan, options);
}

static bool plan_add_crontab(json_t *plan, const char *path, const struct crontab_options *options,
                             struct error *err)
{
    const char *file = input_file_name(path);
    g_autoptr(GString) text = g_string_new(NULL);
    json_auto_t *items = input_file_read_text(path, CRONTAB_MAX_BYTES, text, err)
                             ? crontab_parse(text->str, options, err)
                             : NULL;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        json_t *schedule = json_object_get(item, "schedule");
        long long line = member_number(item, "line");
        if (!schedule) {
            cli_note("%s: line %lld: %s", file, line, member_text(item, "note"));
        } else if (!plan_add(plan, schedule, TYPING_STRICT, file, err)) {
            document_name_field(err);
            return error_wrap(err, "line %lld", line);
        }
    }
    return items &&
           (json_object_size(plan) > 0 || error_set(err, ERROR_INVALID, "holds no command"));
}

static bool check_option(const char *option, const struct text_rule *rule, const char *text)
{
    struct error err;
    bool is_good = !text || text_rule_check(rule, text, strlen(text), &err);
    if (!is_good) {
        cli_note("--%s: %s", option, err.message);
    }
    return is_good;
}

int schedule_import(const struct noun *noun, int argc, char **argv)
{
    static const struct text_rule prefix_rule = {24, "A-Za-z0-9", "A-Za-z0-9._",
                                                 .shape = "letters, digits, . and _"};
    (void)noun;
    struct plan_options options = {0};
    g_autofree char *prefix = NULL, *zone_name = NULL, *template = NULL;
    gboolean has_users = false, prunes = false;
    const GOptionEntry entries[] = {
        OPTION_TEXT("timezone", 0, &zone_name, "ZONE", "That of the machine it is from (UTC)"),
        OPTION_TEXT("template", 't', &template, "NAME", "For its jobs (base)"),
        OPTION_TEXT("prefix", 0, &prefix, "TEXT", "Of the schedules' names (cron)"),
        OPTION_FLAG("system", 0, &has_users, "Its lines name users, as /etc/crontab's do"),
        OPTION_FLAG("prune", 0, &prunes, "Delete what else was imported with this prefix"),
        PLAN_OPTIONS(&options),
        {0},
    };
    const struct syntax syntax = {"CRONTAB|-", "Makes a schedule of each command in a crontab.",
                                  entries, .min_operands = 1, .max_operands = 1};
    if (!cli_parse(&syntax, &argc, argv) || !check_option("prefix", &prefix_rule, prefix) ||
        !check_option("template", &template_rule, template)) {
        return EXIT_USAGE;
    }
    struct error err;
    g_autoptr(GTimeZone) zone = cron_zone_open(zone_name ?: "UTC", &err);
    if (!zone) {
        cli_note("--timezone: %s", err.message);
        return EXIT_USAGE;
    }
    struct crontab_options crontab = {prefix ?: "cron", zone_name, template, has_users};
    options.pruned_prefix = prunes ? crontab.prefix : NULL;
    json_auto_t *plan = json_object();
    if (!plan_add_crontab(plan, argv[1], &crontab, &err)) {
        error_record_context(&err, "%s", input_file_name(argv[1]));
        return cli_fail(&err);
    }
    return carry_out(plan, options);
}
