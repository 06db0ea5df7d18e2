#include <poll.h>

#include "cli/commands.h"
#include "cli/download.h"
#include "cli/interrupt.h"
#include "cli/member.h"
#include "cli/relay.h"
#include "cli/report.h"
#include "cli/run_options.h"
#include "cli/submission.h"
#include "cli/upload.h"
#include "lib/base/cleanup.h"

/* A job that ends within this costs one request. A longer one's first output waits this long. */
#define QUICK_JOB_MS 150
#define SILENT_STDIN_MS 3000

/* Finds a mistyped path before a long upload rather than after it. */
static bool check_inputs(GHashTable *paths, struct error *err)
{
    GHashTableIter iterator;
    void *path;
    g_hash_table_iter_init(&iterator, paths);
    while (g_hash_table_iter_next(&iterator, NULL, &path)) {
        if (!input_is_url(path) && access(path, R_OK) < 0) {
            return error_from_errno(err, "input %s", (char *)path);
        }
    }
    return true;
}

static json_t *source_of_url(const char *url)
{
    g_autofree char *valid = g_utf8_make_valid(url, -1);
    return json_pack("{ss}", "url", valid);
}

static bool attach_inputs(struct uploader *uploader, GHashTable *paths, json_t *job,
                          struct error *err)
{
    json_auto_t *inputs = json_incref(json_object_get(job, "inputs")) ?: json_object();
    GHashTableIter iterator;
    void *name, *path;
    g_hash_table_iter_init(&iterator, paths);
    while (g_hash_table_iter_next(&iterator, &name, &path)) {
        json_t *source = input_is_url(path) && !uploader->is_mounting
                             ? source_of_url(path)
                             : upload_path(uploader, path, err);
        if (!source) {
            return false;
        }
        json_object_set_new(inputs, name, source);
    }
    if (json_object_size(inputs) > 0) {
        json_object_set(job, "inputs", inputs);
    }
    return true;
}

static bool attach_stdin(struct uploader *uploader, json_t *job, struct error *err)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    if (poll(&input, 1, SILENT_STDIN_MS) == 0 && isatty(STDERR_FILENO)) {
        cli_note("the job starts once standard input ends; -n starts it without");
    }
    if (input.revents & POLLNVAL) {
        return true;
    }
    json_auto_t *source = upload_stream(uploader, STDIN_FILENO, "stdin", err);
    if (source) {
        json_object_set(job, "stdin", json_object_get(source, "text") ?: source);
    }
    return source != NULL;
}

static bool attach(struct api *api, const struct run_options *options, struct error *err)
{
    struct uploader uploader = {.api = api};
    bool piped = !options->no_stdin && !isatty(STDIN_FILENO);
    struct uploader mounter = {.api = api, .is_mounting = true};
    return check_inputs(options->inputs, err) && check_inputs(options->mounts, err) &&
           (!piped || attach_stdin(&uploader, options->job, err)) &&
           attach_inputs(&uploader, options->inputs, options->job, err) &&
           attach_inputs(&mounter, options->mounts, options->job, err);
}

static bool see_through(struct api *api, const struct run_options *options, struct subject *job,
                        struct interrupt *interrupt, struct error *err)
{
    interrupt_arm(interrupt, api);
    struct relay relay = {.attempt = 1, .follow = true, .onwards = true, .interrupt = interrupt};
    if (!(options->as_json ? subject_wait(api, job, DEADLINE_NONE, err)
                           : relay_logs(api, job, relay, err))) {
        return false;
    }
    /* With nothing left to cancel, a signal should end a long download at once. */
    interrupt_settle(interrupt);
    if (options->as_json) {
        report_print(job, true);
    }
    return download_outputs(api, job, json_object_get(job->reply.json, "outputs"),
                            options->output_folder ?: DOWNLOAD_DEFAULT_FOLDER, err);
}

/* A command that merely exited has said all there is to say itself. */
static void explain_ending(const json_t *job)
{
    const char *name;
    json_t *extent;
    json_object_foreach (json_object_get(job, "logs"), name, extent) {
        if (json_is_true(json_object_get(extent, "cut"))) {
            cli_note("the middle of %s was left out; raise --logs, or write to /job/out", name);
        }
    }
    const char *message = member_text(job, "message");
    bool is_plain = g_str_equal(member_text(job, "state"), "succeeded")
                        ? !*message
                        : g_str_equal(member_text(job, "reason"), "exit") && !strchr(message, ';');
    if (!is_plain) {
        g_autofree char *state = report_state(job);
        bool adds = *message && !g_str_equal(message, state);
        cli_note("job %s%s%s", state, adds ? ": " : "", adds ? message : "");
    }
}

int command_run(int argc, char **argv)
{
    CLEANUP(run_options_clear) struct run_options options = {0};
    if (!run_options_parse(&options, argc, argv)) {
        return EXIT_USAGE;
    }
    struct error err;
    CLEANUP(api_drop) struct api *api = api_new(&err);
    CLEANUP(subject_clear) struct subject job = {0};
    if (!api || !attach(api, &options, &err)) {
        return subject_fail(&err);
    }
    CLEANUP(interrupt_drop)
    struct interrupt *interrupt = interrupt_new(member_text(options.job, "id"), &err);
    if (!interrupt || !submission_send(api, options.job, QUICK_JOB_MS, &job, &err)) {
        return subject_fail(&err);
    }
    if (!see_through(api, &options, &job, interrupt, &err)) {
        error_record_context(&err, "job %s", job.id);
        return subject_fail(&err);
    }
    explain_ending(job.reply.json);
    return interrupt_settle(interrupt) ? EXIT_CANCELLED : subject_exit_status(&job);
}
