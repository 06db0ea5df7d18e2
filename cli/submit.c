#include "cli/submit.h"

#include <string.h>

#include "cli/board.h"
#include "cli/commands.h"
#include "cli/input_file.h"
#include "cli/options.h"
#include "cli/report.h"
#include "cli/submission.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"
#include "lib/base/id.h"
#include "schemas/pipeline.h"

int submit_fail(const struct submit_options *options, const struct error *err)
{
    return options->waits ? subject_fail(err) : cli_fail(err);
}

bool submit_await(struct api *api, struct subject *subject, bool as_json, struct error *err)
{
    if (!board_follow(api, subject, DEADLINE_NONE, err)) {
        return error_wrap(err, "wait for %s", subject->id);
    }
    report_print(subject, as_json);
    return terminal_flush(err);
}

/* Only a parameter that the file has can be set, so that a misspelt name is noticed. */
static bool set_param(json_t *params, const char *word, struct error *err)
{
    const char *equals = strchr(word, '=');
    if (!equals || !g_utf8_validate(word, -1, NULL)) {
        return error_set(err, ERROR_INVALID, "-p takes NAME=VALUE, in UTF-8");
    }
    g_autofree char *name = g_strndup(word, (size_t)(equals - word));
    if (json_object_get(params, name)) {
        json_object_set_new(params, name, json_string(equals + 1));
        return true;
    }
    g_autofree const char **names = g_new0(const char *, json_object_size(params) + 1);
    const char **next = names;
    for (void *at = json_object_iter(params); at; at = json_object_iter_next(params, at)) {
        *next++ = json_object_iter_key(at);
    }
    error_record(err, ERROR_INVALID, "the file has no params");
    if (*names) {
        field_suggest("not among the file's params", name, names, err);
    }
    return error_wrap(err, "-p %s", name);
}

static bool apply_options(struct job_file *file, const struct submit_options *options,
                          struct error *err)
{
    bool is_pipeline = file->kind == SUBJECT_PIPELINE;
    if (is_pipeline ? options->batch_id != NULL : options->params != NULL) {
        return error_set(err, ERROR_INVALID, "%s %s", file->name,
                         is_pipeline ? "is a pipeline, which cannot join a batch"
                                     : "has no steps, and only a pipeline takes -p");
    }
    for (char **word = options->params; word && *word; word++) {
        if (!set_param(json_object_get(file->document, "params"), *word, err)) {
            return false;
        }
    }
    return true;
}

static json_t *check_pipeline(json_t *document, enum typing typing, struct error *err)
{
    CLEANUP(pipeline_drop) struct pipeline *pipeline = pipeline_read(document, typing, err);
    json_auto_t *checked = pipeline ? pipeline_write_given(pipeline) : NULL;
    if (checked && json_dumpb(checked, NULL, 0, JSON_COMPACT) > PIPELINE_MAX_BYTES) {
        error_record(err, ERROR_TOO_LARGE, "the pipeline's JSON is larger than %s",
                     units_format_size(PIPELINE_MAX_BYTES).text);
        return NULL;
    }
    return json_incref(checked);
}

/* Returns what is to be sent, with an id, as a new reference. */
static json_t *check_document(struct job_file *file, struct error *err)
{
    const json_t *id = json_object_get(file->document, "id");
    if (!id || json_is_null(id)) {
        json_object_set_new(file->document, "id", json_string(id_new().text));
    }
    json_t *checked = (file->kind == SUBJECT_PIPELINE ? check_pipeline : submission_check)(
        file->document, file->typing, err);
    if (!checked) {
        document_name_field(err);
        job_file_blame(file, 0, err);
    }
    return checked;
}

static int submit_document(struct job_file *file, const struct submit_options *options)
{
    struct error err;
    json_auto_t *document = check_document(file, &err);
    CLEANUP(api_drop) struct api *api = document ? api_new(&err) : NULL;
    if (!api) {
        return submit_fail(options, &err);
    }
    CLEANUP(subject_clear)
    struct subject subject = {.kind = file->kind, .lists_jobs = options->as_json};
    int64_t wait_ms = options->waits && file->kind == SUBJECT_JOB ? SECOND_MS : 0;
    if (!submission_send(api, document, wait_ms, &subject, &err)) {
        if (err.field[0] != '\0') {
            job_file_blame(file, 0, &err);
        }
        return submit_fail(options, &err);
    }
    if (options->waits) {
        return submit_await(api, &subject, options->as_json, &err) ? subject_exit_status(&subject)
                                                                   : subject_fail(&err);
    }
    if (options->as_json) {
        report_print(&subject, true);
    } else {
        terminal_line("%s", subject.id);
    }
    return EXIT_SUCCESS;
}

static int submit(const struct submit_options *options)
{
    struct error err;
    const char *name = input_file_name(options->path);
    AUTO_CLOSE int fd = input_file_open(options->path, &err);
    if (fd < 0) {
        error_record_context(&err, "%s", name);
        return submit_fail(options, &err);
    }
    CLEANUP(job_file_drop) struct job_file *file = job_file_new(fd, name, options->batch_id, &err);
    if (!file || !apply_options(file, options, &err)) {
        return submit_fail(options, &err);
    }
    return file->kind == SUBJECT_BATCH ? submit_batch(file, options)
                                       : submit_document(file, options);
}

static bool check_options(const struct submit_options *options, struct error *err)
{
    const char *id = options->batch_id;
    struct text_rule rule = job_id_rule;
    rule.longest = BATCH_ID_MAX_BYTES;
    if (id && !text_rule_check(&rule, id, strlen(id), err)) {
        return error_wrap(err, "--batch");
    }
    return !id || !options->is_new ||
           error_set(err, ERROR_INVALID, "--new and --batch each choose the batch; give only one");
}

static void options_clear(struct submit_options *options)
{
    g_free(options->batch_id);
    g_strfreev(options->params);
}

int command_submit(int argc, char **argv)
{
    CLEANUP(options_clear) struct submit_options options = {0};
    const GOptionEntry entries[] = {
        OPTION_FLAG("wait", 'w', &options.waits, "Wait, show the result and exit with its status"),
        OPTION_LIST("param", 'p', &options.params, "NAME=VALUE",
                    "Set one of a pipeline's params; repeatable"),
        OPTION_TEXT("batch", 0, &options.batch_id, "ID",
                    "Name the batch; a job that it has already is not added again"),
        OPTION_FLAG("new", 0, &options.is_new, "Start a batch, even if the last was interrupted"),
        OPTION_JSON(&options.as_json),
        {0},
    };
    const struct syntax syntax = {
        .operands = "FILE|-",
        .summary = "Queues a job or a pipeline (YAML or JSON) or a batch (JSON Lines), and prints\n"
                   "its id. If a batch is interrupted, the same command continues it.",
        .options = entries,
        .min_operands = 1,
        .max_operands = 1,
    };
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    struct error err;
    if (!check_options(&options, &err)) {
        cli_fail(&err);
        return EXIT_USAGE;
    }
    options.path = argv[1];
    return submit(&options);
}
