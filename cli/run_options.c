#include "cli/run_options.h"

#include <string.h>

#include "cli/commands.h"
#include "cli/options.h"
#include "cli/submission.h"
#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/base/id.h"
#include "schemas/url.h"

/* The options that each set one field of the job. */
static const struct field_option {
    const char *name;
    char letter;
    const char *path; /* "FIELD" or "OWNER.FIELD" */
    const char *value, *help;
} field_options[] = {
    {"cpu", 0, "limits.cpu", "N", "Cores' worth of processor time, such as 2 or 0.5"},
    {"memory", 0, "limits.memory", "SIZE", "Most memory in use at once, such as 2GiB"},
    {"disk", 0, "limits.disk", "SIZE", "Room for inputs, outputs and all else that it writes"},
    {"processes", 0, "limits.processes", "N", "Most processes and threads at once"},
    {"timeout", 0, "limits.timeout", "TIME", "Wall time until it is killed, such as 90s or 2h"},
    {"logs", 0, "limits.logs", "SIZE", "How much of each of stdout and stderr is kept"},
    {"template", 't', "template", "NAME", "The sandbox's root filesystem"},
    {"user", 'u', "user", "NAME", "user, or root of the sandbox only"},
    {"network", 0, "network", "MODE", "none, internet, or hosts and ranges with commas between"},
    {"runtime", 0, "runtime", "NAME", "The kind of sandbox"},
    {"queue", 0, "queue", "NAME", "The queue to wait in"},
    {"priority", 0, "priority", "RANK", "high, normal or low"},
    {"delay", 0, "delay", "TIME", "Start no sooner than this long from now"},
    {"run-at", 0, "run_at", "WHEN", "Start no sooner than this RFC 3339 time"},
    {"expires", 0, "expires", "TIME", "Fail if not started this long after it was due"},
    {"attempts", 0, "retry.attempts", "N", "Run again after a failure, up to N times in all"},
    {"deliver-to", 0, "deliver_to", "URL", "Also write the outputs to this s3:// folder"},
    {"webhook", 0, "webhook", "URL", "POST the result to this URL"},
    {"id", 0, "id", "ID", "Name the job; the same id and job runs only once"},
};

/* The options as they were typed. */
struct words {
    GStrv inputs, mounts, variables, secrets, labels;
    gboolean at_most_once;
    char *fields[ARRAY_LENGTH(field_options)];
};

static void words_clear(struct words *words)
{
    g_strfreev(words->inputs);
    g_strfreev(words->mounts);
    g_strfreev(words->variables);
    g_strfreev(words->secrets);
    g_strfreev(words->labels);
    for (size_t i = 0; i < ARRAY_LENGTH(field_options); i++) {
        g_free(words->fields[i]);
    }
}

void run_options_clear(struct run_options *options)
{
    json_decref(options->job);
    g_clear_pointer(&options->inputs, g_hash_table_unref);
    g_clear_pointer(&options->mounts, g_hash_table_unref);
    g_free(options->output_folder);
}

static bool parse_words(struct run_options *options, struct words *words, int *argc, char **argv)
{
    const GOptionEntry own[] = {
        OPTION_LIST("input", 'i', &words->inputs, "[NAME=]PATH",
                    "Copy a file, a folder or a URL into /job; repeatable"),
        OPTION_LIST("mount", 0, &words->mounts, "[NAME=]PATH",
                    "As --input, but read-only, kept by workers, and outside --disk"),
        OPTION_TEXT("output", 'o', &options->output_folder, "DIR",
                    "Where the files of /job/out go (default: out)"),
        OPTION_LIST("env", 'e', &words->variables, "NAME[=VALUE]",
                    "Set a variable, or pass one on; repeatable"),
        OPTION_LIST("secret", 0, &words->secrets, "NAME",
                    "Set a variable to one of the project's secrets; repeatable"),
        OPTION_LIST("label", 'l', &words->labels, "KEY=VALUE", "Label the job; repeatable"),
        OPTION_FLAG("no-stdin", 'n', &options->no_stdin, "Do not read standard input"),
        OPTION_FLAG("at-most-once", 0, &words->at_most_once,
                    "Fail rather than start again if the worker is lost"),
        OPTION_FLAG("json", 0, &options->as_json, "Print the result as JSON in place of the logs"),
    };
    GOptionEntry entries[ARRAY_LENGTH(own) + ARRAY_LENGTH(field_options) + 1] = {0};
    memcpy(entries, own, sizeof own);
    for (size_t i = 0; i < ARRAY_LENGTH(field_options); i++) {
        const struct field_option *option = &field_options[i];
        entries[ARRAY_LENGTH(own) + i] = (GOptionEntry)OPTION_TEXT(
            option->name, option->letter, &words->fields[i], option->value, option->help);
    }
    const struct syntax syntax = {
        .operands = "-- COMMAND [ARGUMENT]...",
        .summary = "Runs a command in a fresh sandbox: pipes stdin to it, streams its stdout and\n"
                   "stderr, fetches what it leaves in /job/out, and exits with its status.",
        .options = entries,
        .min_operands = 1,
        .max_operands = OPERANDS_ANY,
        .options_first = true,
    };
    return cli_parse(&syntax, argc, argv);
}

static bool check_text(const char *text, struct error *err)
{
    return g_utf8_validate(text, -1, NULL) ||
           error_set(err, ERROR_INVALID, "\"%.80s\" is not UTF-8, as a job's text must be", text);
}

static bool add_arguments(json_t *command, char **arguments, struct error *err)
{
    for (char **argument = arguments; argument && *argument; argument++) {
        if (!check_text(*argument, err)) {
            return false;
        }
        json_array_append_new(command, json_string(*argument));
    }
    return true;
}

static bool add_pairs(json_t *map, char **pairs, bool from_environment, struct error *err)
{
    for (char **pair = pairs; pair && *pair; pair++) {
        const char *equals = strchr(*pair, '=');
        g_autofree char *name = g_strndup(*pair, strcspn(*pair, "="));
        const char *value = equals ? equals + 1 : from_environment ? g_getenv(name) : NULL;
        if (!value) {
            return error_set(err, ERROR_INVALID, "%s has no value; write %s=VALUE", name, name);
        }
        if (!check_text(name, err) || !check_text(value, err)) {
            return false;
        }
        json_object_set_new(map, name, json_string(value));
    }
    return true;
}

/* A word that can be no host is left for the check to call a misspelt mode. */
json_t *network_of(const char *word)
{
    if (!strpbrk(word, ".:,")) {
        return json_string(word);
    }
    json_t *allow = json_array();
    g_auto(GStrv) items = g_strsplit_set(word, ", \t\r\n", -1);
    for (char **item = items; *item; item++) {
        if (**item) {
            json_array_append_new(allow, json_string(*item));
        }
    }
    return json_pack("{so}", "allow", allow);
}

static void set_field(json_t *job, const char *path, const char *word)
{
    g_auto(GStrv) steps = g_strsplit(path, ".", 2);
    if (steps[1] && !json_object_get(job, steps[0])) {
        json_object_set_new(job, steps[0], json_object());
    }
    g_autofree char *value = g_utf8_make_valid(word, -1);
    json_object_set_new(steps[1] ? json_object_get(job, steps[0]) : job, steps[1] ?: steps[0],
                        g_str_equal(path, "network") ? network_of(value) : json_string(value));
}

static json_t *make_job(const struct words *words, char **command, struct error *err)
{
    json_auto_t *job = json_pack("{ss s[] s[] s{} s{} s{}}", "id", id_new().text, "command",
                                 "secrets", "env", "labels", "limits");
    for (size_t i = 0; i < ARRAY_LENGTH(field_options); i++) {
        if (words->fields[i]) {
            set_field(job, field_options[i].path, words->fields[i]);
        }
    }
    if (words->at_most_once) {
        json_object_set_new(job, "at_most_once", json_true());
    }
    bool filled = add_arguments(json_object_get(job, "command"), command, err) &&
                  add_arguments(json_object_get(job, "secrets"), words->secrets, err) &&
                  add_pairs(json_object_get(job, "env"), words->variables, true, err) &&
                  add_pairs(json_object_get(job, "labels"), words->labels, false, err);
    return filled ? submission_check(job, TYPING_LOOSE, err) : NULL;
}

bool input_is_url(const char *word)
{
    return g_regex_match_simple("^[a-z][a-z0-9]*://", word, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

static bool add_input(const struct run_options *options, GHashTable *inputs, const char *word,
                      struct error *err)
{
    /* A file or a URL whose own name has an = in it wins over NAME=PATH. */
    bool is_url = input_is_url(word);
    const char *equals = is_url || g_file_test(word, G_FILE_TEST_EXISTS) ? NULL : strchr(word, '=');
    g_autofree char *whole =
        is_url && !url_is_s3(word) ? url_redact(word) : g_canonicalize_filename(word, NULL);
    g_autofree char *name =
        equals ? g_strndup(word, (size_t)(equals - word)) : g_path_get_basename(whole);
    if (!check_text(name, err) || !text_rule_check(&path_rule, name, strlen(name), err)) {
        return error_wrap(err, "-i %s", word);
    }
    if (g_hash_table_contains(options->inputs, name) ||
        g_hash_table_contains(options->mounts, name)) {
        return error_set(err, ERROR_INVALID,
                         "two inputs would be /job/%s; rename one with -i NAME=PATH", name);
    }
    g_hash_table_insert(inputs, g_steal_pointer(&name), g_strdup(equals ? equals + 1 : word));
    return true;
}

/* Speaks of "--memory", which the user typed, rather than of "limits.memory". */
static void note_mistake(struct error *err)
{
    for (size_t i = 0; i < ARRAY_LENGTH(field_options); i++) {
        if (g_str_has_prefix(err->field, field_options[i].path)) {
            cli_note("--%s: %s", field_options[i].name, err->message);
            return;
        }
    }
    document_name_field(err);
    cli_note("%s", err->message);
}

bool run_options_parse(struct run_options *options, int argc, char **argv)
{
    CLEANUP(words_clear) struct words words = {0};
    if (!parse_words(options, &words, &argc, argv)) {
        return false;
    }
    struct error err;
    options->inputs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    options->mounts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    options->job = make_job(&words, argv + 1, &err);
    bool ok = options->job != NULL;
    for (char **word = words.inputs; ok && word && *word; word++) {
        ok = add_input(options, options->inputs, *word, &err);
    }
    for (char **word = words.mounts; ok && word && *word; word++) {
        ok = add_input(options, options->mounts, *word, &err);
    }
    if (!ok) {
        note_mistake(&err);
    }
    return ok;
}
