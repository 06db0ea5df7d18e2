/*
 * The steps follow each other from the bottom of this file to its top. Any of them may
 * conclude the run, which releases the sandbox; `ended` then waits for threads and Redis calls.
 */
#include "worker/run/run.h"

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/loop/alarm.h"
#include "state/admission.h"
#include "worker/run/inputs.h"
#include "worker/run/invocation.h"
#include "worker/run/log.h"
#include "worker/run/outputs.h"
#include "worker/run/verdict.h"

#define STORE_RETRY_MS SECOND_MS

/* A transfer has two ends, a thread here and a task in the sandbox, and both report. */
struct transfer {
    int fd;
    int reports_due;
    bool thread_failed, task_failed;
    bool thread_was_cut_off; /* so its error only echoes the task's */
    struct error thread_error, task_error;
    void (*then)(struct run *run, const struct error *err);
};

struct run {
    const struct worker_services *services;
    void (*ended)(void *context);
    void *context;
    struct job *job;
    struct claim claim; /* owns its template; its attempt is the ending's, and it has no document */
    struct ending ending; /* owns its members */

    struct sandbox *sandbox;
    struct inputs *inputs;
    struct transfer transfer;
    struct job_log *logs[LOG_STREAMS]; /* made with their first byte */
    struct alarm *alarm;
    void (*on_alarm)(struct run *run);
    int calls_out; /* to threads and Redis, which cannot be cancelled */
    int parts_due; /* logs and outputs that are not stored yet */
    bool has_started, is_concluded;

    bool is_timed; /* the command runs, and has not been killed for time */
    int backed_up_logs;
    int64_t started_ms, timeout_ms, held_since_ms, wall_ms;
    struct observation seen;
    struct judgement judgement;
    struct harvest harvest;
};

static void on_alarm(void *context)
{
    struct run *run = context;
    run->on_alarm(run);
}

static void after(struct run *run, int64_t delay_ms, void (*step)(struct run *run))
{
    run->on_alarm = step;
    alarm_set(run->alarm, delay_ms);
}

/* Concluding. */

static void report_end(struct run *run)
{
    if (run->calls_out == 0) {
        g_clear_pointer(&run->inputs, inputs_free);
        harvest_clear(&run->harvest);
        run->ended(run->context);
    }
}

static void conclude(struct run *run, enum verdict verdict)
{
    run->is_concluded = true;
    run->ending.verdict = verdict;
    g_clear_pointer(&run->sandbox, sandbox_release);
    for (size_t stream = 0; stream < LOG_STREAMS; stream++) {
        g_clear_pointer(&run->logs[stream], job_log_free);
    }
    after(run, 0, report_end);
}

/* Counts a call as back. False if the run was concluded meanwhile. */
static bool call_returned(struct run *run)
{
    run->calls_out--;
    if (run->is_concluded) {
        after(run, 0, report_end);
    }
    return !run->is_concluded;
}

void run_abandon(struct run *run, enum verdict verdict, const char *cause)
{
    if (!run->is_concluded) {
        log_warning("job %s goes back to the queue: %s", run->ending.attempt.id, cause);
        run->ending.cause = g_strdup(cause);
        conclude(run, run->has_started ? verdict : VERDICT_UNSTARTED);
    }
}

/* For what may be the job's doing, unless the host's disk is full. */
static void abandon(struct run *run, const char *cause)
{
    run_abandon(run, host_disk_is_full(run->services->host) ? VERDICT_RETURNED : VERDICT_LOST,
                cause);
}

static void finish(struct run *run)
{
    const struct sandbox_usage *usage = &run->seen.usage;
    struct outcome outcome = {
        .message = run->judgement.message,
        .signal = run->judgement.signal,
        .outputs = run->harvest.outputs,
        .offsets = run->harvest.offsets,
        .value = run->harvest.value,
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

static void on_part_stored(void *context)
{
    struct run *run = context;
    if (--run->parts_due == 0) {
        finish(run);
    }
}

static bool is_jobs_fault(const struct error *err)
{
    return err->kind == ERROR_INVALID || err->kind == ERROR_TOO_LARGE ||
           err->kind == ERROR_NOT_FOUND || err->kind == ERROR_CONFLICT;
}

/* Transfers. */

static void count_report(struct run *run)
{
    struct transfer *transfer = &run->transfer;
    if (--transfer->reports_due > 0) {
        return;
    }
    bool blames_task =
        transfer->task_failed && (!transfer->thread_failed || transfer->thread_was_cut_off);
    transfer->then(run, blames_task               ? &transfer->task_error
                        : transfer->thread_failed ? &transfer->thread_error
                                                  : NULL);
}

static void on_task_done(void *context, const struct error *err)
{
    struct run *run = context;
    run->transfer.task_failed = err != NULL;
    run->transfer.task_error = err ? *err : (struct error){0};
    count_report(run);
}

static void on_thread_done(void *context)
{
    struct run *run = context;
    fd_close(&run->transfer.fd);
    if (call_returned(run)) {
        count_report(run);
    }
}

static void start_transfer(struct run *run, int fd, pool_fn *work,
                           void (*then)(struct run *run, const struct error *err))
{
    run->transfer = (struct transfer){.fd = fd, .reports_due = 2, .then = then};
    run->calls_out++;
    pool_run(run->services->threads, work, on_thread_done, run);
}

/* Outputs. */

static void store_outputs(void *context)
{
    struct run *run = context;
    struct transfer *transfer = &run->transfer;
    transfer->thread_failed =
        !outputs_store(run->services->store, run->ending.attempt, &run->job->limits, transfer->fd,
                       &run->harvest, &transfer->thread_was_cut_off, &transfer->thread_error);
}

static void collect_outputs(struct run *run);

static void on_outputs(struct run *run, const struct error *err)
{
    const struct harvest *harvest = &run->harvest;
    if (err && !is_jobs_fault(err) && err == &run->transfer.thread_error) {
        /* The files are safe in the sandbox, so an outage of the store costs no second run. */
        log_warning("job %s: store its outputs: %s", run->job->id, err->message);
        after(run, STORE_RETRY_MS, collect_outputs);
        return;
    }
    if (err && !is_jobs_fault(err)) {
        abandon(run, err->message);
        return;
    }
    if (err) {
        judgement_add(&run->judgement, REASON_OUTPUT_FAILED, "outputs: %s", err->message);
    }
    if (harvest->value_fault) {
        judgement_add(&run->judgement, REASON_OUTPUT_FAILED, "%s", harvest->value_fault);
    }
    if (harvest->note) {
        judgement_add(&run->judgement, REASON_NONE, "%s", harvest->note);
    }
    on_part_stored(run);
}

static void collect_outputs(struct run *run)
{
    struct pack_bounds bounds = outputs_bounds(&run->job->limits);
    struct error err;
    int fd = sandbox_pack(run->sandbox, &bounds, on_task_done, run, &err);
    if (fd < 0) {
        abandon(run, err.message);
        return;
    }
    harvest_clear(&run->harvest);
    start_transfer(run, fd, store_outputs, on_outputs);
}

/* The command. */

static void on_measured(void *context, const struct sandbox_usage *usage)
{
    struct run *run = context;
    run->seen.usage = *usage;
    run->judgement = judge_command(run->job, &run->seen);
    run->parts_due = 1;
    for (size_t stream = 0; stream < LOG_STREAMS; stream++) {
        run->parts_due += run->logs[stream] && !job_log_close(run->logs[stream]);
    }
    if (run->seen.exit.nothing_to_collect) {
        on_part_stored(run);
    } else {
        collect_outputs(run);
    }
}

/* The command's exit and the thread that feeds it, if there is one, both come through here. */
static void measure(struct run *run, const struct error *err)
{
    (void)err;
    sandbox_measure(run->sandbox, on_measured, run);
}

static void on_exited(void *context, const struct command_exit *exit)
{
    struct run *run = context;
    run->is_timed = false;
    alarm_cancel(run->alarm);
    run->wall_ms = clock_boot_ms() - run->started_ms;
    run->seen.exit = *exit;
    count_report(run);
}

static void on_backed_up(void *context, enum log_stream stream, bool is_backed_up)
{
    struct run *run = context;
    /* The time that the object store holds a command up is not the command's. */
    run->backed_up_logs += is_backed_up ? 1 : -1;
    if (run->is_timed && is_backed_up && run->backed_up_logs == 1) {
        run->held_since_ms = clock_boot_ms();
        alarm_cancel(run->alarm);
    } else if (run->is_timed && run->backed_up_logs == 0) {
        run->timeout_ms += clock_boot_ms() - run->held_since_ms;
        alarm_set(run->alarm, run->timeout_ms - clock_boot_ms());
    }
    sandbox_pause_output(run->sandbox, stream == LOG_STDOUT ? OUTPUT_STDOUT : OUTPUT_STDERR,
                         is_backed_up);
}

static void on_output(void *context, enum output_stream from, const void *data, size_t size)
{
    static const struct job_log_events events = {on_backed_up, on_part_stored};
    struct run *run = context;
    enum log_stream stream = from == OUTPUT_STDOUT ? LOG_STDOUT : LOG_STDERR;
    if (!run->logs[stream]) {
        run->logs[stream] = job_log_new(run->services, run->ending.attempt, stream,
                                        run->job->limits.log_bytes, &events, run);
    }
    job_log_add(run->logs[stream], data, size);
}

static void time_out(struct run *run)
{
    if (run->inputs && inputs_stdin_was_held_up(run->inputs)) {
        run_abandon(run, VERDICT_RETURNED,
                    "the object store held up its stdin until its time was over");
        return;
    }
    run->is_timed = false;
    run->seen.was_killed_for_time = true;
    sandbox_kill(run->sandbox);
}

static void feed_stdin(void *context)
{
    struct run *run = context;
    struct transfer *transfer = &run->transfer;
    transfer->thread_failed =
        !inputs_send_stdin(run->inputs, transfer->fd, &transfer->thread_error) &&
        transfer->thread_error.errnum != EPIPE;
}

static void on_stdin_fed(void *context)
{
    struct run *run = context;
    /* Before the pipe is closed, or the command would take half its input for the whole. */
    if (run->transfer.thread_failed) {
        abandon(run, run->transfer.thread_error.message);
    }
    on_thread_done(run);
}

static void start_command(struct run *run)
{
    static const struct command_events events = {on_output, on_exited};
    const struct source *input = &run->job->standard_input;
    CLEANUP(invocation_clear)
    struct invocation invocation = invocation_of(run->job, run->claim.number);
    run->transfer =
        (struct transfer){.fd = -1, .reports_due = input->blob ? 2 : 1, .then = measure};
    struct command command = {
        .argv = (const char *const *)invocation.argv,
        .env = (const char *const *)invocation.env,
        .input = json_string_value(input->text),
        .input_size = json_string_length(input->text),
        .input_fd = input->blob ? &run->transfer.fd : NULL,
    };
    struct error err;
    if (!sandbox_exec(run->sandbox, &command, &events, run, &err)) {
        abandon(run, err.message);
        return;
    }
    run->has_started = run->is_timed = true;
    run->started_ms = clock_boot_ms();
    run->timeout_ms = run->started_ms + run->job->limits.timeout_ms;
    after(run, run->job->limits.timeout_ms, time_out);
    if (input->blob) {
        run->calls_out++;
        pool_run(run->services->threads, feed_stdin, on_stdin_fed, run);
    }
}

/* Inputs. */

static void on_inputs(struct run *run, const struct error *err)
{
    if (!err) {
        start_command(run);
    } else if (err->errnum == ENOSPC && err == &run->transfer.task_error) {
        judgement_add(&run->judgement, REASON_DISK_FULL,
                      "the inputs need more than %s; raise limits.disk",
                      units_format_size(run->job->limits.disk_bytes).text);
        finish(run);
    } else if (is_jobs_fault(err)) {
        judgement_add(&run->judgement, REASON_INPUT_FAILED, "%s", err->message);
        finish(run);
    } else {
        /* An outage of the store is no reason to keep the worker from jobs that do not need it. */
        run->ending.pause_ms = err == &run->transfer.task_error ? 0 : STORE_RETRY_MS;
        abandon(run, err->message);
    }
}

static void send_inputs(void *context)
{
    struct run *run = context;
    struct transfer *transfer = &run->transfer;
    transfer->thread_failed =
        !inputs_send_files(run->inputs, transfer->fd, &transfer->thread_error);
    transfer->thread_was_cut_off = transfer->thread_error.errnum == EPIPE;
}

static void bring_inputs(struct run *run)
{
    struct error err;
    int fd = sandbox_unpack(run->sandbox, on_task_done, run, &err);
    if (fd < 0) {
        abandon(run, err.message);
    } else {
        start_transfer(run, fd, send_inputs, on_inputs);
    }
}

static void on_located(void *context, const struct error *err)
{
    struct run *run = context;
    if (!call_returned(run)) {
        return;
    }
    if (err) {
        on_inputs(run, err);
    } else {
        bring_inputs(run);
    }
}

/* The sandbox. */

static void on_ready(void *context)
{
    struct run *run = context;
    if (json_object_size(run->job->inputs) == 0 && !run->job->standard_input.blob) {
        start_command(run);
        return;
    }
    run->inputs = inputs_new(run->services, run->ending.attempt.project, run->job);
    if (inputs_locate(run->inputs, on_located, run)) {
        run->calls_out++;
    } else {
        bring_inputs(run);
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
    abandon(context, lease_expired ? "its lease ran out" : err->message);
}

struct run *run_start(const struct worker_services *services, const struct claim *claim,
                      int64_t deadline_ms, void (*ended)(void *context), void *context)
{
    static const struct sandbox_events events = {on_ready, on_out_of_memory, on_lost};
    const struct attempt *attempt = &claim->attempt;
    struct error err;
    struct run *run = g_new0(struct run, 1);
    run->services = services;
    run->ended = ended;
    run->context = context;
    run->claim = *claim;
    run->claim.template = g_strdup(claim->template);
    run->claim.document = NULL;
    run->ending.attempt = (struct attempt){g_strdup(attempt->project), g_strdup(attempt->id),
                                           g_strdup(attempt->token)};
    run->claim.attempt = run->ending.attempt;
    run->alarm = alarm_new(services->base, on_alarm, run);
    run->judgement = (struct judgement){REASON_NONE, FIELD_NONE, FIELD_NONE, NULL};
    run->job = job_unpack(claim->document, claim->document_size, &err);
    if (!run->job) {
        document_name_field(&err);
        judgement_add(&run->judgement, REASON_INVALID, "%s", err.message);
        finish(run);
        return run;
    }
    run->sandbox = sandbox_take(services->sandboxes, (struct layer_list){&claim->template, 1},
                                &run->job->limits, deadline_ms, &events, run);
    return run;
}

void run_free(struct run *run)
{
    struct ending *ending = &run->ending;
    g_free((char *)ending->attempt.project);
    g_free((char *)ending->attempt.id);
    g_free((char *)ending->attempt.token);
    g_free((char *)ending->cause);
    g_free((char *)run->claim.template);
    g_bytes_unref(ending->outcome);
    g_bytes_unref(ending->tails[LOG_STDOUT]);
    g_bytes_unref(ending->tails[LOG_STDERR]);
    g_free(run->judgement.message);
    alarm_free(run->alarm);
    job_free(run->job);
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
    if (run->sandbox) {
        sandbox_renew(run->sandbox, deadline_ms);
    }
}

static void kill_command(struct run *run)
{
    sandbox_kill(run->sandbox);
}

void run_cancel(struct run *run)
{
    if (!run->has_started && !run->is_concluded) {
        run->ending.pause_ms = 1;
        conclude(run, VERDICT_UNSTARTED);
    } else if (run->is_timed && !run->is_concluded) {
        run->is_timed = false;
        sandbox_terminate(run->sandbox);
        after(run, run->services->settings->worker.cancel_grace_ms, kill_command);
    }
}

bool run_reclaim(const struct run *run, struct reclaim *reclaim)
{
    if (!run->job || (run->is_concluded && run->ending.verdict == VERDICT_UNSTARTED) ||
        !submission_init(&reclaim->job, run->job, &(struct error){0})) {
        return false;
    }
    reclaim->claim = run->claim;
    reclaim->job.generation = run->claim.generation;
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
