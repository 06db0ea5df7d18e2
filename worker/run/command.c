/* The steps of a run from the start of its commands to the judgement of them. */
#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/loop/alarm.h"
#include "schemas/progress.h"
#include "worker/run/invocation.h"
#include "worker/run/steps.h"

#define KILL_PATIENCE_MS MINUTE_MS

static void close_logs(struct run *run, struct job_log *logs[LOG_STREAMS])
{
    for (size_t stream = 0; stream < LOG_STREAMS; stream++) {
        run->parts_due += logs[stream] && !job_log_close(logs[stream]);
    }
}

static void on_measured(void *context, const struct sandbox_usage *usage)
{
    struct run *run = context;
    if (run->has_lost_network && usage->oom_kills == 0) {
        run_break_off(run, NETWORK_LOST);
        return;
    }
    run->seen.usage = *usage;
    run->judgement = run->job->lanes ? lanes_judge(run) : judge_command(run->job, &run->seen);
    if (run->network_notes) {
        judgement_add(&run->judgement, REASON_NONE, "%s", run->network_notes);
    }
    run->parts_due = 1;
    close_logs(run, run->logs);
    for (size_t i = 0; i < run->command_count; i++) {
        close_logs(run, run->commands[i].logs);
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
    struct run_command *command = context;
    struct run *run = command->run;
    command->task = NULL;
    if (command->lane) {
        lane_note_exit(command, exit);
    } else {
        run->seen.exit = *exit;
    }
    run->commands_left--;
    progress_note_exit(command);
    if (run->commands_left > 0) {
        return;
    }
    run->is_timed = false;
    alarm_cancel(run->alarm);
    run->wall_ms = clock_boot_ms() - run->started_ms;
    run_enter(run, PHASE_OUTPUTS);
    transfer_count_report(run);
}

static void on_backed_up(void *context, bool is_backed_up)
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
    for (size_t i = 0; i < run->command_count; i++) {
        if (run->commands[i].task) {
            task_pause_output(run->commands[i].task, run->backed_up_logs > 0);
        }
    }
}

static void on_held_up(void *run, const struct error *err)
{
    run_warn(run, "store the job's log: %s", err->message);
}

void run_log(struct run *run, struct run_command *lane, enum log_stream stream, const void *data,
             size_t size)
{
    static const struct job_log_events events = {on_backed_up, on_held_up, run_part_stored};
    struct job_log **log = lane ? &lane->logs[stream] : &run->logs[stream];
    if (!*log) {
        int64_t limit_bytes = run->job->limits.log_bytes / (lane ? (int64_t)run->command_count : 1);
        *log = job_log_new(run->services, run->ending.attempt,
                           log_name(lane ? lane->lane : NULL, stream), limit_bytes, &events, run);
    }
    job_log_add(*log, data, size);
}

static void on_output(void *context, enum output_stream from, const void *data, size_t size)
{
    struct run_command *command = context;
    enum log_stream stream = from == OUTPUT_STDOUT ? LOG_STDOUT : LOG_STDERR;
    if (command->lane) {
        lane_log(command, stream, data, size);
    } else {
        run_log(command->run, NULL, stream, data, size);
    }
}

/* Its end comes after its output, so it may be waiting for the object store. */
static void give_up_on_kill(struct run *run)
{
    if (run->backed_up_logs > 0) {
        run_after(run, KILL_PATIENCE_MS, give_up_on_kill);
    } else {
        run_break_off(run, "the sandbox's init did not kill its command");
    }
}

/* A guest may have hung, or been taken over. Then its keeper ends it from outside. */
void run_kill_command(struct run *run)
{
    sandbox_kill(run->sandbox);
    run_after(run, KILL_PATIENCE_MS, give_up_on_kill);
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
    run_kill_command(run);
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

static bool start(struct run *run, const struct job *job, const char *lane, struct error *err)
{
    static const struct command_events events = {on_output, on_exited, progress_note_line};
    const struct source *input = &job->standard_input;
    CLEANUP(invocation_clear)
    struct invocation invocation =
        invocation_of(job, root_manifest(run->root), run->claim.number, &run->trace);
    for (size_t i = 0; i < json_array_size(job->secrets); i++) {
        const char *name = json_string_value(json_array_get(job->secrets, i));
        invocation.env = g_environ_setenv(
            invocation.env, name, json_string_value(json_object_get(run->secrets, name)), true);
    }
    struct command command = {
        .argv = (const char *const *)invocation.argv,
        .env = (const char *const *)invocation.env,
        .folder = job->workdir,
        .input = json_string_value(input->text),
        .input_size = json_string_length(input->text),
        .input_fd = input->blob ? &run->transfer.fd : NULL,
        .lane = lane,
        .new_folders = run->inputs ? inputs_bare_folders(run->inputs) : NULL,
    };
    struct run_command *own = &run->commands[run->commands_left++];
    *own = (struct run_command){run, .fraction = PROGRESS_UNKNOWN, .lane = lane};
    own->task = sandbox_exec(run->sandbox, &command, &events, own, err);
    run->has_started |= own->task != NULL;
    return own->task != NULL;
}

static bool start_lanes(struct run *run, struct error *err)
{
    const char *name;
    json_t *lane;
    json_object_foreach (run->job->lanes, name, lane) {
        struct job own = lane_as_job(run->job, name);
        bool has_started = start(run, &own, name, err);
        json_decref(own.env);
        json_decref(own.secrets);
        if (!has_started) {
            return false;
        }
    }
    return true;
}

void run_start_command(struct run *run)
{
    const struct source *input = &run->job->standard_input;
    run_enter(run, PHASE_COMMAND);
    run->transfer =
        (struct transfer){.fd = -1, .reports_due = input->blob ? 2 : 1, .then = measure};
    run->command_count = json_object_size(run->job->lanes) ?: 1;
    run->commands = g_new0(struct run_command, run->command_count);
    struct error err;
    if (!(run->job->lanes ? start_lanes(run, &err) : start(run, run->job, NULL, &err))) {
        run_break_off(run, err.message);
        return;
    }
    run->is_timed = true;
    run->started_ms = clock_boot_ms();
    run->timeout_ms = run->started_ms + run->job->limits.timeout_ms;
    run_after(run, run->job->limits.timeout_ms, time_out);
    if (input->blob) {
        run->calls_out++;
        pool_run(run->services->threads, feed_stdin, on_stdin_fed, run);
    }
}

void run_clear_commands(struct run *run)
{
    for (size_t stream = 0; stream < LOG_STREAMS; stream++) {
        g_clear_pointer(&run->logs[stream], job_log_free);
    }
    for (size_t i = 0; i < run->command_count; i++) {
        struct run_command *command = &run->commands[i];
        for (size_t stream = 0; stream < LOG_STREAMS; stream++) {
            job_log_free(command->logs[stream]);
            if (command->open_lines[stream]) {
                g_string_free(command->open_lines[stream], true);
            }
        }
        g_free(command->judgement.message);
    }
    run->command_count = 0;
    g_clear_pointer(&run->commands, g_free);
    g_clear_pointer(&run->progress.pause, alarm_free);
    g_clear_pointer(&run->progress.message, g_free);
}
