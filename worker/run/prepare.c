/* The steps of a run before it has a sandbox: its project's consent, secrets and root. */
#include <string.h>

#include "state/secrets.h"
#include "worker/run/steps.h"

#define OUTAGE_PAUSE_MS (SECOND_MS / 4)

void run_fail_early(struct run *run, enum reason reason, struct error err)
{
    if (err.kind == ERROR_UNAVAILABLE || err.kind == ERROR_SYSTEM) {
        run->ending.pause_ms = OUTAGE_PAUSE_MS;
        run_break_off(run, err.message);
        return;
    }
    document_name_field(&err);
    judgement_add(&run->judgement, reason, "%s", err.message);
    run_finish(run);
}

/* The first whose value is still to be found. */
static const char *next_secret(const struct run *run)
{
    const char *name;
    json_t *value;
    json_object_foreach (run->secrets, name, value) {
        if (!json_is_string(value)) {
            return name;
        }
    }
    return NULL;
}

static struct catalog_name secret_name(const struct run *run, const char *name)
{
    return (struct catalog_name){CATALOG_SECRET, run->project->name, name};
}

static bool open_secret(struct run *run, const char *name, const struct catalog_entry *entry,
                        struct error *err)
{
    json_t *value =
        secret_open(run->services->settings, secret_name(run, name), entry->document, err);
    return value && json_object_set_new(run->secrets, name, value) == 0;
}

static bool check_variables(const struct run *run, struct error *err)
{
    json_auto_t *names = job_secret_variables(run->job);
    const char *name;
    json_t *value;
    json_object_foreach (names, name, value) {
        value = json_object_get(run->secrets, name);
        if (strlen(json_string_value(value)) < json_string_length(value)) {
            return error_set(
                err, ERROR_INVALID,
                "secret \"%s\" holds a NUL, which a variable cannot; take it as an input", name);
        }
    }
    return true;
}

static void on_root(void *context, const struct error *failure)
{
    struct run *run = context;
    if (!failure) {
        run_take_sandbox(run);
        return;
    }
    struct error err = *failure;
    const char *path = root_failed_input(run->root);
    error_record_context(&err, "%s %s", path ? "input" : "template", path ?: run->job->template);
    run_fail_early(run, path ? REASON_INPUT_FAILED : REASON_START_FAILED, err);
}

/* The job keeps its lease and its room meanwhile. */
static void take_root(struct run *run)
{
    struct root_order order = {run->project->name, run->claim.template,
                               g_str_equal(run->job->template, BASE_TEMPLATE), run->job->inputs};
    run->root = root_take(run->services->roots, order, on_root, run);
    if (root_is_ready(run->root)) {
        run_take_sandbox(run);
    }
}

static catalog_found on_secret;

static void gather_secrets(struct run *run)
{
    struct catalog *catalog = run->services->catalog;
    struct error err;
    bool is_good = true;
    for (const char *name; is_good && (name = next_secret(run));) {
        const struct catalog_entry *entry = catalog_peek(catalog, secret_name(run, name));
        if (!entry) {
            run->calls_out++;
            catalog_read(catalog, secret_name(run, name), on_secret, run);
            return;
        }
        is_good = open_secret(run, name, entry, &err);
    }
    if (is_good && check_variables(run, &err)) {
        take_root(run);
    } else {
        run_fail_early(run, REASON_INPUT_FAILED, err);
    }
}

static void on_secret(void *context, const struct catalog_entry *entry, const struct error *failure)
{
    struct run *run = context;
    struct error err;
    if (!run_call_returned(run)) {
        return;
    }
    if (failure || !open_secret(run, next_secret(run), entry, &err)) {
        run_fail_early(run, REASON_INPUT_FAILED, failure ? *failure : err);
    } else {
        gather_secrets(run);
    }
}

/* The project may have been narrowed since the job was accepted. */
static void heed_project(struct run *run, struct project *project)
{
    struct error err;
    run->project = project_hold(project);
    if (!project_check_job(project, run->job, &err)) {
        run_fail_early(run, REASON_INVALID, err);
        return;
    }
    run->secrets = job_secrets(run->job);
    buckets_check_job(project->buckets, run->job, run->secrets, &err);
    gather_secrets(run);
}

static void on_project(void *context, const struct catalog_entry *entry, const struct error *err)
{
    if (!run_call_returned(context)) {
        return;
    }
    if (err) {
        run_fail_early(context, REASON_INVALID, *err);
    } else {
        heed_project(context, entry->project);
    }
}

void run_prepare(struct run *run)
{
    struct catalog_name name = catalog_project_name(run->ending.attempt.project);
    const struct catalog_entry *entry = catalog_peek(run->services->catalog, name);
    if (entry) {
        heed_project(run, entry->project);
    } else {
        run->calls_out++;
        catalog_read(run->services->catalog, name, on_project, run);
    }
}
