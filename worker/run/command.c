/* The steps of a run from the start of its command to the judgement of it. */
#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/loop/alarm.h"
#include "worker/run/invocation.h"
#include "worker/run/steps.h"

static void on_measured(void *context, const struct sandbox_usage *usage)
{
    struct run *run = context;
    if (run->has_lost_network && usage->oom_kills == 0) {
        run_break_off(run, NETWORK_LOST);
        return;
    }
    run->seen.usage = *usage;
    run->judgement = judge_command(run->job, &run->seen);
    if (run->network_notes) {
        judgement_add(&run->judgement, REASON_NONE, "%s", run->network_notes);
    }
    run->parts_due = 1;
    for (size_t stream = 0; stream < LOG_STREAMS; stream++) {
        run->parts_due += run->logs[stream] && !job_log_close(run->logs[stream]);
    }
    if (run->seen.exit.nothing_to_collect) {
        run_part_stored(run);
    } else {
        run_collect_outputs(run);
    }
}

void run_measure(struct run *run)
{
    sandbox_measure(run->sandbox, on_measured, run);
}

/* The command's exit and the thread that feeds it, if there is one, both come through here. */
static void measure(struct run *run, const struct error *err)
{
    (void)err;
    run_close_network(run);
}

static void on_exited(void *context, const struct command_exit *exit)
{
    struct run *run = context;
    run->is_timed = false;
    alarm_cancel(run->alarm);
    run->wall_ms = clock_boot_ms() - run->started_ms;
    run->seen.exit = *exit;
    transfer_count_report(run);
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
    static const struct job_log_events events = {on_backed_up, run_part_stored};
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
        run_break_off(run, run->transfer.thread_error.message);
    }
    transfer_thread_done(run);
}

void run_start_command(struct run *run)
{
    static const struct command_events events = {on_output, on_exited};
    const struct source *input = &run->job->standard_input;
    CLEANUP(invocation_clear)
    struct invocation invocation =
        invocation_of(run->job, root_manifest(run->root), run->claim.number);
    for (size_t i = 0; i < json_array_size(run->job->secrets); i++) {
        const char *name = json_string_value(json_array_get(run->job->secrets, i));
        invocation.env = g_environ_setenv(
            invocation.env, name, json_string_value(json_object_get(run->secrets, name)), true);
    }
    run->transfer =
        (struct transfer){.fd = -1, .reports_due = input->blob ? 2 : 1, .then = measure};
    struct command command = {
        .argv = (const char *const *)invocation.argv,
        .env = (const char *const *)invocation.env,
        .folder = run->job->workdir,
        .input = json_string_value(input->text),
        .input_size = json_string_length(input->text),
        .input_fd = input->blob ? &run->transfer.fd : NULL,
    };
    struct error err;
    if (!sandbox_exec(run->sandbox, &command, &events, run, &err)) {
        run_break_off(run, err.message);
        return;
    }
    run->has_started = run->is_timed = true;
    run->started_ms = clock_boot_ms();
    run->timeout_ms = run->started_ms + run->job->limits.timeout_ms;
    run_after(run, run->job->limits.timeout_ms, time_out);
    if (input->blob) {
        run->calls_out++;
        pool_run(run->services->threads, feed_stdin, on_stdin_fed, run);
    }
}
