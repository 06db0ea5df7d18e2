/* The steps of a run that move files in and out. */
#include "lib/base/cleanup.h"
#include "lib/loop/alarm.h"
#include "worker/run/steps.h"

#define STORE_RETRY_MS SECOND_MS

static bool is_jobs_fault(const struct error *err)
{
    return err->kind == ERROR_INVALID || err->kind == ERROR_TOO_LARGE ||
           err->kind == ERROR_NOT_FOUND || err->kind == ERROR_CONFLICT ||
           err->kind == ERROR_FORBIDDEN;
}

void transfer_count_report(struct run *run)
{
    struct transfer *transfer = &run->transfer;
    if (--transfer->reports_due > 0) {
        return;
    }
    alarm_cancel(run->alarm);
    bool blames_task =
        transfer->task_failed && (!transfer->thread_failed || transfer->thread_was_cut_off);
    transfer->then(run, blames_task               ? &transfer->task_error
                        : transfer->thread_failed ? &transfer->thread_error
                                                  : NULL);
}

void transfer_task_done(void *context, const struct error *err)
{
    struct run *run = context;
    run->transfer.task_failed = err != NULL;
    run->transfer.task_error = err ? *err : (struct error){0};
    transfer_count_report(run);
}

void transfer_thread_done(void *context)
{
    struct run *run = context;
    fd_close(&run->transfer.fd);
    if (run_call_returned(run)) {
        transfer_count_report(run);
    }
}

void transfer_start(struct run *run, int fd, pool_fn *work,
                    void (*then)(struct run *run, const struct error *err))
{
    run->transfer = (struct transfer){.fd = fd, .reports_due = 2, .then = then};
    run->calls_out++;
    pool_run(run->services->threads, work, transfer_thread_done, run);
}

static void give_up_on_transfer(struct run *run)
{
    run_break_off(run, "its files took too long to come out of the sandbox");
}

void transfer_start_outward(struct run *run, int fd, pool_fn *work,
                            void (*then)(struct run *run, const struct error *err))
{
    run_after(run, transfer_patience_ms(run->job->limits.disk_bytes), give_up_on_transfer);
    transfer_start(run, fd, work, then);
}

struct remote *run_remote(struct run *run)
{
    if (!run->remote) {
        run->remote = remote_new(run->services, run->project, run->secrets, &run->deadline_ms);
    }
    return run->remote;
}

/* Outputs. */

static void store_outputs(void *context)
{
    struct run *run = context;
    struct transfer *transfer = &run->transfer;
    transfer->thread_failed =
        !outputs_store(run->services->store, run->ending.attempt, run->job, transfer->fd,
                       &run->harvest, &transfer->thread_was_cut_off, &transfer->thread_error);
}

static void on_outputs(struct run *run, const struct error *err)
{
    const struct harvest *harvest = &run->harvest;
    if (err && !is_jobs_fault(err) && err == &run->transfer.thread_error) {
        /* The files are safe in the sandbox, so an outage of the store costs no second run. */
        run_warn(run, "store the job's outputs: %s", err->message);
        run_after(run, STORE_RETRY_MS, run_collect_outputs);
        return;
    }
    if (err && !is_jobs_fault(err)) {
        run_break_off(run, err->message);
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
    run_deliver(run);
}

void run_collect_outputs(struct run *run)
{
    struct pack_bounds bounds = outputs_bounds(&run->job->limits);
    struct error err;
    int fd = sandbox_pack(run->sandbox, &bounds, transfer_task_done, run, &err);
    if (fd < 0) {
        run_break_off(run, err.message);
        return;
    }
    harvest_clear(&run->harvest);
    transfer_start_outward(run, fd, store_outputs, on_outputs);
}

/* Inputs. */

static void on_inputs(struct run *run, const struct error *err)
{
    if (!err) {
        run_start_command(run);
    } else if (err->errnum == ENOSPC && (err == &run->transfer.task_error || is_jobs_fault(err))) {
        judgement_add(&run->judgement, REASON_DISK_FULL,
                      "the inputs need more than %s; raise limits.disk",
                      units_format_size(run->job->limits.disk_bytes).text);
        run_finish(run);
    } else if (is_jobs_fault(err)) {
        judgement_add(&run->judgement, REASON_INPUT_FAILED, "%s", err->message);
        run_finish(run);
    } else {
        /* An outage of the store is no reason to keep the worker from jobs that do not need it. */
        run->ending.pause_ms = err == &run->transfer.task_error ? 0 : STORE_RETRY_MS;
        run_break_off(run, err->message);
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

static bool has_inputs(const struct run *run)
{
    return json_object_size(run->job->inputs) > 0 || run->job->standard_input.blob ||
           run->part.source || json_array_size(run->part.takes) > 0;
}

void run_send_inputs(struct run *run)
{
    if (inputs_bare_folders(run->inputs)) {
        run_start_command(run);
        return;
    }
    struct error err;
    int fd = sandbox_unpack(run->sandbox, transfer_task_done, run, &err);
    if (fd < 0) {
        run_break_off(run, err.message);
    } else {
        remote_grant_time(run->remote, run->job->limits.timeout_ms);
        transfer_start(run, fd, send_inputs, on_inputs);
    }
}

static void bring_inputs(struct run *run)
{
    if (run->part.cache && job_is_repeatable(run->job)) {
        run_try_cache(run);
    } else {
        run_send_inputs(run);
    }
}

static void on_located(void *context, const struct error *err)
{
    struct run *run = context;
    if (!run_call_returned(run)) {
        return;
    }
    if (err) {
        on_inputs(run, err);
    } else {
        bring_inputs(run);
    }
}

void run_bring_inputs(struct run *run)
{
    run_enter(run, PHASE_INPUTS);
    if (!has_inputs(run) && !run->part.cache) {
        run_start_command(run);
        return;
    }
    run->inputs = inputs_new(run->services, run->ending.attempt.project, run->job, run->secrets,
                             run_remote(run));
    run_add_taken_inputs(run);
    if (inputs_locate(run->inputs, on_located, run)) {
        run->calls_out++;
    } else {
        bring_inputs(run);
    }
}
