/* What a run tells the operator: the time of its phases, and how it ended. */
#include "lib/base/clock.h"
#include "lib/metrics/metrics.h"
#include "worker/run/steps.h"

static const char *const phase_names[PHASE_COUNT] = {"waiting", "sandbox", "inputs", "command",
                                                     "outputs"};

static const char *const verdict_names[] = {
    [VERDICT_FINISHED] = "succeeded",
    [VERDICT_LOST] = "lost",
    [VERDICT_RETURNED] = "returned",
    [VERDICT_UNSTARTED] = "unstarted",
};

void run_declare_outcomes(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(verdict_names); i++) {
        metrics_add(METRIC_ATTEMPTS, 0, verdict_names[i], "");
    }
    for (const char *const *reason = reason_names; *reason; reason++) {
        metrics_add(METRIC_ATTEMPTS, 0, "failed", *reason);
    }
    metrics_add(METRIC_ATTEMPTS, 0, "cancelled", "");
    metrics_add(METRIC_JOB_CPU, 0);
}

void run_enter(struct run *run, enum run_phase phase)
{
    run->entered_us[phase] = clock_boot_us();
}

struct log_fields *run_name(const struct run *run, struct log_fields *fields)
{
    const json_t *labels = run->job ? run->job->labels : NULL;
    fields->project = run->ending.attempt.project;
    fields->job = run->ending.attempt.id;
    fields->attempt = run->claim.number;
    fields->pipeline = run->part.pipeline;
    fields->schedule = json_string_value(json_object_get(labels, "schedule"));
    fields->trace_id = run->trace.id;
    return fields;
}

/* Each lasts until the next that was entered. */
static void observe_phases(const struct run *run, int64_t end_us)
{
    for (int phase = PHASE_COUNT - 1; phase >= 0; phase--) {
        if (run->entered_us[phase] != 0) {
            metrics_add(METRIC_PHASE_SECONDS, (double)(end_us - run->entered_us[phase]) / 1e6,
                        phase_names[phase]);
            end_us = run->entered_us[phase];
        }
    }
}

void run_account(const struct run *run)
{
    const struct ending *ending = &run->ending;
    if (ending->verdict == VERDICT_UNSTARTED && !ending->cause && !ending->was_cancelled) {
        log_about(LOG_LEVEL_INFO, run_name(run, LOG_FIELDS(0)),
                  "the job was claimed ahead, and goes back to the queue");
        return;
    }
    bool is_finished = ending->verdict == VERDICT_FINISHED;
    bool has_failed = is_finished && !ending->was_cancelled && ending->reason != REASON_NONE;
    int64_t now_us = clock_boot_us();
    struct log_fields fields = {
        .outcome = ending->was_cancelled ? "cancelled"
                   : has_failed          ? "failed"
                                         : verdict_names[ending->verdict],
        .reason = has_failed ? reason_names[ending->reason] : "",
        .exit_code = MAX(ending->exit_code, 0),
        .waited_ms = run->claim.waited_ms,
        .took_ms = (now_us - run->entered_us[PHASE_SANDBOX]) / 1000,
    };
    metrics_add(METRIC_ATTEMPTS, 1, fields.outcome, fields.reason);
    metrics_add(METRIC_JOB_CPU, (double)run->seen.usage.cpu_ms / 1000);
    if (ending->verdict != VERDICT_UNSTARTED) {
        observe_phases(run, now_us);
    }
    if (ending->cause) {
        log_about(LOG_LEVEL_WARNING, run_name(run, &fields), "the job goes back to the queue: %s",
                  ending->cause);
    } else {
        log_about(LOG_LEVEL_INFO, run_name(run, &fields), "attempt ended");
    }
}
