#include "cli/run_options.h"

#include <string.h>

#include "cli/commands.h"
#include "cli/field_options.h"
#include "cli/options.h"
#include "cli/submission.h"
#include "lib/base/cleanup.h"
#include "lib/base/id.h"
#include "schemas/url.h"

void run_options_clear(struct run_options *options)
{
    json_decref(options->job);
    g_clear_pointer(&options->inputs, g_hash_table_unref);
    g_clear_pointer(&options->mounts, g_hash_table_unref);
    g_free(options->output_folder);
}

static bool parse_words(const struct field_words *words, int *argc, char **argv)
{
    const struct syntax syntax = {
        .operands = "-- COMMAND [ARGUMENT]...",
        .summary = "Runs a command in a fresh sandbox: pipes stdin to it, streams its stdout and\n"
                   "stderr, fetches what it leaves in /job/out, and exits with its status.",
        .options = field_words_options(words),
        .min_operands = 1,
        .max_operands = OPERANDS_ANY,
        .options_first = true,
    };
    return cli_parse(&syntax, argc, argv);
}

static json_t *make_job(const struct field_words *words, char **command, struct error *err)
{
    json_auto_t *job = json_pack("{ss s[] s{}}", "id", id_new().text, "command", "limits");
    bool filled = words_append(json_object_get(job, "command"), command, err) &&
                  field_words_apply(words, job, err);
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
    if (!word_check(name, err) || !text_rule_check(&path_rule, name, strlen(name), err)) {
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

bool run_options_parse(struct run_options *options, int argc, char **argv)
{
    g_auto(GStrv) inputs = NULL;
    g_auto(GStrv) mounts = NULL;
    const GOptionEntry own[] = {
        OPTION_LIST("input", 'i', &inputs, "[NAME=]PATH",
                    "Copy a file, a folder or a URL into /job; repeatable"),
        OPTION_LIST("mount", 0, &mounts, "[NAME=]PATH",
                    "As --input, but read-only, kept by workers, and outside --disk"),
        OPTION_TEXT("output", 'o', &options->output_folder, "DIR",
                    "Where the files of /job/out go (default: out)"),
        OPTION_FLAG("no-stdin", 'n', &options->no_stdin, "Do not read standard input"),
        OPTION_FLAG("json", 0, &options->as_json, "Print the result as JSON in place of the logs"),
        {0},
    };
    CLEANUP(field_words_drop) struct field_words *words = field_words_new(FOR_JOB, own);
    if (!parse_words(words, &argc, argv)) {
        return false;
    }
    struct error err;
    options->inputs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    options->mounts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    options->job = make_job(words, argv + 1, &err);
    bool ok = options->job != NULL;
    for (char **word = inputs; ok && word && *word; word++) {
        ok = add_input(options, options->inputs, *word, &err);
    }
    for (char **word = mounts; ok && word && *word; word++) {
        ok = add_input(options, options->mounts, *word, &err);
    }
    if (!ok) {
        field_words_note_mistake(words, &err);
    }
    return ok;
}
