#include "worker/run/run.h"

#include <poll.h>

#include "lib/base/cleanup.h"
#include "lib/loop/alarm.h"
#include "schemas/outline.h"
#include "worker/run/invocation.h"
#include "worker/run/steps.h"
#include "worker/templates/warm.h"

static void on_alarm(void *context)
{
    struct run *run = context;
    run->on_alarm(run);
}

void run_after(struct run *run, int64_t delay_ms, void (*step)(struct run *run))
{
    run->on_alarm = step;
    alarm_set(run->alarm, delay_ms);
}

static void report_end(struct run *run)
{
    if (run->calls_out == 0) {
        g_clear_pointer(&run->inputs, inputs_free);
        g_clear_pointer(&run->remote, remote_free);
        harvest_clear(&run->harvest);
        project_drop(&run->project);
        g_clear_pointer(&run->secrets, json_decref);
        run->ended(run->context);
    }
}

static void conclude(struct run *run, enum verdict verdict)
{
    run->is_concluded = true;
    run->deadline_ms = 0;
    run->ending.verdict = verdict;
    run_account(run);
    g_clear_pointer(&run->gateway, gateway_free);
    g_clear_pointer(&run->sandbox, sandbox_release);
    g_clear_pointer(&run->root, root_release);
    run_clear_commands(run);
    run_after(run, 0, report_end);
}

bool run_call_returned(struct run *run)
{
    run->calls_out--;
    if (run->is_concluded) {
        run_after(run, 0, report_end);
    }
    return !run->is_concluded;
}

static void await_death(void *context)
{
    const struct run *run = context;
    struct pollfd knell = {.fd = run->knell_fd, .events = POLLRDHUP};
    TEMP_FAILURE_RETRY(poll(&knell, 1, (int)run->services->settings->worker.lease_ms));
}

static void on_death(void *context)
{
    struct run *run = context;
    fd_close(&run->knell_fd);
    run_call_returned(run);
}

/* Another worker starts the job as soon as this run has ended, so its command must be dead. */
static void end_sandbox(struct run *run)
{
    run->knell_fd = sandbox_abandon(g_steal_pointer(&run->sandbox));
    run->calls_out++;
    pool_run(run->services->threads, await_death, on_death, run);
}

void run_abandon(struct run *run, enum verdict verdict, const char *cause)
{
    if (!run->is_concluded) {
        run->ending.cause = g_strdup(cause);
        if (run->has_started) {
            end_sandbox(run);
        }
        conclude(run, run->has_started ? verdict : VERDICT_UNSTARTED);
    }
}

void run_break_off(struct run *run, const char *cause)
{
    run_abandon(run, host_disk_is_full(run->services->host) ? VERDICT_RETURNED : VERDICT_LOST,
                cause);
}

void run_finish(struct run *run)
{
    const struct sandbox_usage *usage = &run->seen.usage;
    json_auto_t *lanes = lanes_describe(run);
    g_autofree char *outline =
        run->job && run->judgement.reason == REASON_NONE ? outline_pack(run->job) : NULL;
    struct outcome outcome = {
        .outline = outline,
        .lanes = lanes,
        .message = run->judgement.message,
        .signal = run->judgement.signal,
        .outputs = run->harvest.outputs,
        .offsets = run->harvest.offsets,
        .value = run->harvest.value,
        .layer = *run->layer ? run->layer : NULL,
        .usage = {run->wall_ms, usage->cpu_ms, usage->peak_memory_bytes},
    };
    for (size_t stream = 0; stream < LOG_STREAMS; stream++) {
        if (run->logs[stream]) {
            outcome.logs.streams[stream] = job_log_extent(run->logs[stream]);
            run->ending.tails[stream] = job_log_tail(run->logs[stream]);
        }
    }
    run->ending.reason = run->judgement.reason;
    run->ending.exit_code = run->judgement.exit_code;
    run->ending.pause_ms =
        run->job ? retry_pause_ms(&run->job->retry, run->claim.earlier_failures, run->ending.reason,
                                  run->ending.exit_code, g_random_double())
                 : -1;
    run->ending.outcome = outcome_pack(&outcome);
    conclude(run, VERDICT_FINISHED);
}

void run_finish_as(struct run *run, GBytes *outcome, GBytes *const tails[LOG_STREAMS])
{
    for (size_t stream = 0; stream < LOG_STREAMS; stream++) {
        run->ending.tails[stream] = g_bytes_ref(tails[stream]);
    }
    run->ending.reason = REASON_NONE;
    run->ending.pause_ms = -1;
    run->ending.outcome = outcome;
    conclude(run, VERDICT_FINISHED);
}

void run_part_stored(void *context)
{
    struct run *run = context;
    if (--run->parts_due > 0) {
        return;
    }
    if (run->job->save_layer && run->judgement.reason == REASON_NONE &&
        !run->ending.was_cancelled) {
        run_save_layer(run);
    } else {
        run_finish(run);
    }
}

static void on_ready(void *context)
{
    if (run_open_network(context)) {
        run_bring_inputs(context);
    }
}

static void on_out_of_memory(void *context)
{
    struct run *run = context;
    /* Only the command: a late event must not cut off the collection of its outputs. */
    if (run->is_timed) {
        sandbox_kill(run->sandbox);
    }
}

static void on_lost(void *context, bool lease_expired, const struct error *err)
{
    struct run *run = context;
    if (!lease_expired && !run->has_started && err->kind == ERROR_INVALID && *err->field) {
        run_fail_early(run, REASON_INVALID, *err);
        return;
    }
    /* A host that cannot give it a network may still run the jobs behind it. */
    if (run->job->network.mode != NETWORK_NONE && !run->has_started) {
        run->ending.pause_ms = SECOND_MS;
    }
    run_break_off(run, lease_expired ? "its lease ran out" : err->message);
}

void run_take_sandbox(struct run *run)
{
    static const struct sandbox_events events = {on_ready, on_out_of_memory, on_lost};
    struct layer_list layers = root_layers(run->root);
    layers.runtime = run->job->runtime;
    layers.has_network = run->job->network.mode != NETWORK_NONE;
    layers.has_lanes = run->job->lanes != NULL;
    /* A build's step may call sudo. Root has no need to, and keeps the use of warm pools. */
    layers.allows_set_id =
        run->job->save_layer && !layers.has_lanes && g_strcmp0(run->job->user, "root") != 0;
    run->sandbox = layers.mount_count > 0
                       ? NULL
                       : warm_take_standby(run->services->warm, run->project->name,
                                           run->claim.template, run->job);
    if (run->sandbox) {
        sandbox_hand_over(run->sandbox, run->deadline_ms, &events, run);
    } else {
        run->sandbox = sandbox_take(run->services->sandboxes, layers, &run->job->limits,
                                    run->deadline_ms, &events, run);
    }
    sandbox_set_user(run->sandbox, invocation_user(run->job, root_manifest(run->root)));
}

struct run *run_new(const struct worker_services *services, const struct claim *claim,
                    int64_t deadline_ms, void (*ended)(void *context), void *context)
{
    const struct attempt *attempt = &claim->attempt;
    struct error err;
    struct run *run = g_new0(struct run, 1);
    run->services = services;
    run->ended = ended;
    run->context = context;
    run->deadline_ms = deadline_ms;
    run->claim = *claim;
    run->claim.template = g_strdup(claim->template);
    run->claim.trace = *claim->trace ? g_strdup(claim->trace) : NULL;
    run->claim.document = NULL;
    run->trace = trace_split(run->claim.trace);
    run_enter(run, PHASE_SANDBOX);
    run->entered_us[PHASE_WAITING] = run->entered_us[PHASE_SANDBOX] - claim->waited_ms * 1000;
    run->ending.attempt = (struct attempt){g_strdup(attempt->project), g_strdup(attempt->id),
                                           g_strdup(attempt->token)};
    run->claim.attempt = run->ending.attempt;
    run->alarm = alarm_new(services->base, on_alarm, run);
    run->judgement = (struct judgement){REASON_NONE, FIELD_NONE, FIELD_NONE, NULL};
    if (!job_id_is_part(attempt->id)) {
        run->job = job_unpack(claim->document, claim->document_size, &err);
    } else if (part_unpack(&run->part, claim->document, claim->document_size, &err)) {
        run->job = part_step_job(&run->part, &err);
    }
    if (!run->job) {
        run_fail_early(run, REASON_INVALID, err);
    } else if (run->part.packed) {
        run->job->id = run->ending.attempt.id;
    }
    return run;
}

void run_start(struct run *run)
{
    if (!run->is_concluded) {
        run_enter(run, PHASE_SANDBOX);
        (run->part.packed ? run_take_item : run_prepare)(run);
    }
}

void run_free(struct run *run)
{
    struct ending *ending = &run->ending;
    g_free((char *)ending->attempt.project);
    g_free((char *)ending->attempt.id);
    g_free((char *)ending->attempt.token);
    g_free((char *)ending->cause);
    g_free((char *)run->claim.template);
    g_free((char *)run->claim.trace);
    g_bytes_unref(ending->outcome);
    g_bytes_unref(ending->tails[LOG_STDOUT]);
    g_bytes_unref(ending->tails[LOG_STDERR]);
    g_free(run->judgement.message);
    g_free(run->network_notes);
    alarm_free(run->alarm);
    job_free(run->job);
    part_clear(&run->part);
    g_free(run);
}

struct size run_size(const struct run *run)
{
    return run->job ? job_size(run->job) : (struct size){0};
}

const struct ending *run_ending(const struct run *run)
{
    return &run->ending;
}

void run_renew(struct run *run, int64_t deadline_ms)
{
    run->deadline_ms = run->is_concluded ? 0 : deadline_ms;
    if (run->sandbox) {
        sandbox_renew(run->sandbox, deadline_ms);
    }
}

void run_cancel(struct run *run)
{
    run->ending.was_cancelled = true;
    if (!run->has_started && !run->is_concluded) {
        run->ending.pause_ms = 1;
        conclude(run, VERDICT_UNSTARTED);
    } else if (run->is_timed && !run->is_concluded) {
        run->is_timed = false;
        sandbox_terminate(run->sandbox);
        run_after(run, run->services->settings->worker.cancel_grace_ms, run_kill_command);
    } else if (run->remote) {
        remote_end_time(run->remote);
    }
}

bool run_reclaim(const struct run *run, struct reclaim *reclaim)
{
    if (!run->job || (run->is_concluded && run->ending.verdict == VERDICT_UNSTARTED) ||
        !submission_init_again(&reclaim->job, run->job, &run->claim.digest, &(struct error){0})) {
        return false;
    }
    if (run->part.packed) {
        g_bytes_unref(reclaim->job.document);
        reclaim->job.document = g_bytes_ref(run->part.packed);
    }
    reclaim->claim = run->claim;
    reclaim->job.generation = run->claim.generation;
    reclaim->job.trace = g_strdup(run->claim.trace);
    return true;
}

size_t run_weight(const struct run *run)
{
    /* The document is held as a tree, which is some times larger. */
    size_t weight = sizeof *run + 4 * run->claim.document_size;
    GBytes *parts[] = {run->ending.outcome, run->ending.tails[LOG_STDOUT],
                       run->ending.tails[LOG_STDERR]};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        weight += parts[i] ? g_bytes_get_size(parts[i]) : 0;
    }
    return weight;
}
