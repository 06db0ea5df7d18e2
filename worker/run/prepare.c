/* The steps of a run before it has a sandbox: its project's consent, secrets and root. */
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

static void on_secrets(void *context, const struct error *failure)
{
    struct run *run = context;
    if (!run_call_returned(run)) {
        return;
    }
    json_auto_t *variables = job_secret_variables(run->job);
    struct error err;
    if (failure || !secrets_check_variables(run->secrets, variables, &err)) {
        run_fail_early(run, REASON_INPUT_FAILED, failure ? *failure : err);
    } else {
        take_root(run);
    }
}

/* The project may have been narrowed since the job was accepted. */
static void heed_project(struct run *run, struct project *project)
{
    struct error err;
    run->project = project_hold(project);
    if (!project_check_job(project, run->job, &err) ||
        !host_check_job(run->services->host, run->job, &err)) {
        run_fail_early(run, REASON_INVALID, err);
        return;
    }
    run->secrets = job_secrets(run->job);
    buckets_check_job(project->buckets, run->job, run->secrets, &err);
    run->calls_out++;
    secrets_gather(run->services->catalog, project->name, run->secrets, on_secrets, run);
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
    run->calls_out++;
    catalog_find(run->services->catalog, catalog_project_name(run->ending.attempt.project),
                 on_project, run);
}
