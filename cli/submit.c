#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/job_file.h"
#include "cli/options.h"
#include "cli/report.h"
#include "cli/submission.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"

/* Leaves room below BATCH_MAX_BYTES for what surrounds the jobs. */
#define PART_MAX_BYTES (BATCH_MAX_BYTES - KIB)

struct submit_options {
    gboolean wait, as_json;
    char *batch_id;
};

static const struct file_job *job_at(const struct job_file *file, size_t index)
{
    return &g_array_index(file->jobs, struct file_job, index);
}

static bool send_job(struct api *api, const struct job_file *file, bool wait, struct subject *job,
                     struct error *err)
{
    json_auto_t *document = json_loads(job_at(file, 0)->json, JSON_ALLOW_NUL, NULL);
    bool sent = submission_send(api, document, wait ? 10 * SECOND_MS : 0, job, err);
    job->id = job_at(file, 0)->id;
    return sent || (err->field[0] != '\0' && job_file_blame(file, 0, err));
}

/* The request for as many of the jobs from `first` on as one request may hold. */
static json_t *make_part(const struct job_file *file, size_t first)
{
    json_t *jobs = json_array();
    size_t bytes = 0;
    for (size_t i = first; i < MIN(file->jobs->len, first + BATCH_MAX_JOBS); i++) {
        bytes += strlen(job_at(file, i)->json) + strlen(",");
        if (bytes > PART_MAX_BYTES) {
            break;
        }
        json_array_append_new(jobs, json_loads(job_at(file, i)->json, JSON_ALLOW_NUL, NULL));
    }
    return json_pack("{ss so}", "id", file->batch_id, "jobs", jobs);
}

/* Turns the server's "jobs[3].id: ...", counted within one request, into a line of the file. */
static void blame_line(const struct job_file *file, size_t first, struct error *err)
{
    if (!g_str_has_prefix(err->field, "jobs[")) {
        return;
    }
    char *rest;
    size_t index = g_ascii_strtoull(err->field + strlen("jobs["), &rest, 10);
    if (index >= file->jobs->len - first) {
        return;
    }
    size_t length = (size_t)(rest - err->field) + strspn(rest, "].");
    g_autofree char *field = g_strdup(err->field + length);
    const char *cause = err->message + (strncmp(err->message, err->field, length) ? 0 : length);
    error_record(err, err->kind, "%s", cause + strspn(cause, ": "));
    g_strlcpy(err->field, field, sizeof err->field);
    job_file_blame(file, first + index, err);
}

static bool send_batch(struct api *api, const struct job_file *file, struct error *err)
{
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    for (size_t sent = 0; sent < file->jobs->len;) {
        json_auto_t *part = make_part(file, sent);
        if (!api_call_patiently(api, "POST", "/v1/jobs/batch", part, &reply, err)) {
            if (sent > 0 || err->kind == ERROR_UNAVAILABLE || err->kind == ERROR_SYSTEM) {
                cli_note("%zu of %u jobs are confirmed; submit again with --batch %s, and no job "
                         "runs twice",
                         sent, file->jobs->len, file->batch_id);
            }
            blame_line(file, sent, err);
            return false;
        }
        sent += json_array_size(json_object_get(part, "jobs"));
    }
    return true;
}

/* As the batch route answers, but for all the requests together. Ids need no escaping. */
static void print_batch_json(const struct job_file *file)
{
    printf("{\"id\":\"%s\",\"jobs\":[", file->batch_id);
    for (size_t i = 0; i < file->jobs->len; i++) {
        printf("%s{\"id\":\"%s\"}", i > 0 ? "," : "", job_at(file, i)->id);
    }
    puts("]}");
}

static int wait_for(struct api *api, struct subject *subject, bool as_json)
{
    if (isatty(STDERR_FILENO) && !state_is_final(subject->reply.json)) {
        cli_note("waiting for %s", subject->id);
    }
    struct error err;
    if (!subject_wait(api, subject, DEADLINE_NONE, &err)) {
        error_record_context(&err, "wait for %s", subject->id);
        return subject_fail(&err);
    }
    report_print(subject, as_json);
    return subject_exit_status(subject);
}

static int submit(const char *path, const struct submit_options *options)
{
    int (*fail)(const struct error *) = options->wait ? subject_fail : cli_fail;
    struct error err;
    CLEANUP(job_file_drop) struct job_file *file = job_file_read(path, options->batch_id, &err);
    CLEANUP(api_drop) struct api *api = file ? api_new(&err) : NULL;
    if (!api) {
        return fail(&err);
    }
    CLEANUP(subject_clear) struct subject subject = {file->batch_id, .is_batch = !!file->batch_id};
    if (!(subject.is_batch ? send_batch(api, file, &err)
                           : send_job(api, file, options->wait, &subject, &err))) {
        return fail(&err);
    }
    if (options->wait) {
        return wait_for(api, &subject, options->as_json);
    }
    if (!options->as_json) {
        terminal_line("%s", subject.id);
    } else if (subject.is_batch) {
        print_batch_json(file);
    } else {
        report_print(&subject, true);
    }
    return EXIT_SUCCESS;
}

int command_submit(int argc, char **argv)
{
    struct submit_options options = {0};
    const GOptionEntry entries[] = {
        OPTION_FLAG("wait", 'w', &options.wait, "Wait, show the result and exit with its status"),
        OPTION_TEXT("batch", 0, &options.batch_id, "ID",
                    "Name the batch; the same id and file runs only once"),
        OPTION_JSON(&options.as_json),
        {0},
    };
    const struct syntax syntax = {
        .operands = "FILE|-",
        .summary = "Queues a job (YAML or JSON) or a batch (JSON Lines), and prints its id.",
        .options = entries,
        .min_operands = 1,
        .max_operands = 1,
    };
    bool parsed = cli_parse(&syntax, &argc, argv);
    g_autofree char *batch_id = options.batch_id;
    struct error err;
    if (parsed && batch_id && !text_rule_check(&job_id_rule, batch_id, strlen(batch_id), &err)) {
        cli_note("--batch: %s", err.message);
        return EXIT_USAGE;
    }
    return parsed ? submit(argv[1], &options) : EXIT_USAGE;
}
