#include "worker/live/command.h"

#include <signal.h>

#include "lib/base/cleanup.h"
#include "lib/loop/alarm.h"
#include "worker/live/record.h"
#include "worker/live/roster.h"
#include "worker/run/invocation.h"
#include "worker/sandbox/live_task.h"

#define END_OF_TRANSMISSION "\004"

/* How a shell exits when its last command was killed. */
#define KILLED_EXIT_CODE (128 + SIGKILL)

static void clear(void *pointer)
{
    struct live_command *command = pointer;
    transcript_clear(&command->transcript);
    alarm_free(command->timeout);
    json_decref(command->record);
    g_free(command->refusal);
}

void command_release(void *command)
{
    g_rc_box_release_full(command, clear);
}

/* Listeners. */

void command_pace(struct live_command *command)
{
    enum appetite keenest = APPETITE_NONE;
    for (const GList *link = command->listeners.head; link; link = link->next) {
        keenest = MAX(keenest, ((const struct command_listener *)link->data)->appetite);
    }
    if (command->task) {
        /* The end of one that is killed must not wait for a reader. */
        task_pause_output(command->task, keenest == APPETITE_FULL && !command->is_killed);
    }
}

void command_listen(struct live_command *command, struct command_listener *listener)
{
    g_rc_box_acquire(command);
    listener->link = (GList){.data = listener};
    g_queue_push_tail_link(&command->listeners, &listener->link);
}

void command_leave(struct live_command *command, struct command_listener *listener)
{
    g_queue_unlink(&command->listeners, &listener->link);
    command_pace(command);
    command_release(command);
}

static void stir(void *context)
{
    const struct live_command *command = context;
    for (const GList *link = command->listeners.head, *next; link; link = next) {
        next = link->next;
        const struct command_listener *listener = link->data;
        listener->stirred(listener->context);
    }
}

/* Its life. */

static void enter(struct live_command *command, enum command_phase phase)
{
    g_rc_box_acquire(command);
    command->phase = phase;
    roster_note(command);
    stir(command);
    command_release(command);
}

static void forget_task(struct live_command *command)
{
    command->task = NULL;
    command->is_input_open = false;
    g_clear_pointer(&command->timeout, alarm_free);
}

static void on_started(void *context, int pid)
{
    struct live_command *command = context;
    command->id = ++command->live->commands->last_id;
    record_start(command->record, command->id, pid);
    enter(command, COMMAND_RUNNING);
}

static void on_refused(void *context, const struct error *err)
{
    struct live_command *command = context;
    forget_task(command);
    command->refusal = g_memdup2(err, sizeof *err);
    enter(command, COMMAND_REFUSED);
}

static void on_output(void *context, enum output_stream stream, const void *data, size_t size)
{
    struct live_command *command = context;
    transcript_add(&command->transcript, stream == OUTPUT_STDOUT ? PIECE_BYTES : PIECE_ERRORS, data,
                   size);
    stir(command);
    spool_trim(command->transcript.spool);
}

static void conclude(struct live_command *command, bool is_out_of_memory)
{
    struct command_exit exit = command->exit;
    const char *reason = is_out_of_memory                                   ? "out_of_memory"
                         : command->has_timed_out && exit.signal == SIGKILL ? "timeout"
                         : exit.signal != 0                                 ? "signal"
                                                                            : "exit";
    record_end(command->record, reason, exit.code, exit.signal);
    enter(command, COMMAND_ENDED);
}

static void on_measured(void *context, const struct sandbox_usage *usage)
{
    struct live_command *command = context;
    command->live->commands->oom_kills = usage->oom_kills;
    conclude(command, usage->oom_kills > command->earlier_oom_kills);
}

static void on_exited(void *context, const struct command_exit *exit)
{
    struct live_command *command = context;
    forget_task(command);
    command->exit = *exit;
    if (!command->is_killed && (exit->signal == SIGKILL || exit->code == KILLED_EXIT_CODE)) {
        sandbox_measure(command->live->sandbox, on_measured, command);
    } else {
        conclude(command, false);
    }
}

static void on_timeout(void *context)
{
    struct live_command *command = context;
    command->has_timed_out = !command->is_killed;
    command_signal(command, SIGKILL);
}

void command_abandon(struct live_command *command)
{
    if (command->task) {
        task_abandon(command->task);
    }
    forget_task(command);
    record_lose(command->record);
    enter(command, command->phase == COMMAND_STARTING ? COMMAND_REFUSED : COMMAND_ENDED);
}

void command_close_input(struct live_command *command)
{
    if (command->is_input_open && command->has_terminal) {
        task_write(command->task, END_OF_TRANSMISSION, 1);
    } else if (command->is_input_open) {
        command->is_input_open = false;
        task_end_input(command->task);
    }
}

void command_signal(struct live_command *command, int signal)
{
    if (command->task) {
        command->is_killed |= signal == SIGKILL;
        task_signal(command->task, signal);
        command_pace(command);
    }
}

/* Its start. */

static json_t *variables_of(const struct live *live, const struct command_order *order)
{
    const struct job *job = &live->order->job;
    json_t *all = invocation_variables(root_manifest(live->root));
    json_object_set_new(all, "MAYFLY_SANDBOX_ID", json_string(live->id));
    if (order->terminal.is_given) {
        json_object_set_new(all, "TERM", json_string("xterm-256color"));
    }
    json_object_update(all, job->env);
    for (size_t i = 0; i < json_array_size(job->secrets); i++) {
        const char *name = json_string_value(json_array_get(job->secrets, i));
        json_object_set(all, name, json_object_get(live->secrets, name));
    }
    json_object_update(all, order->env);
    return all;
}

/* To be freed; NULL for its user's home. */
static char *folder_of(const struct live *live, const struct command_order *order)
{
    const char *usual = live_workdir(live);
    return usual && order->workdir && *order->workdir != '/'
               ? g_build_filename(usual, order->workdir, NULL)
               : g_strdup(order->workdir ?: usual);
}

static bool spawn(struct live_command *command, const struct command_order *order, json_t *hidden,
                  struct error *err)
{
    static const struct live_task_events events = {
        {on_output, on_exited, NULL}, on_started, stir, .done = on_refused};
    const struct live *live = command->live;
    json_auto_t *variables = variables_of(live, order);
    json_object_update(variables, hidden);
    CLEANUP(invocation_clear)
    struct invocation invocation = invocation_make(order->command, variables);
    g_autofree char *folder = folder_of(live, order);
    struct spawn_message message = {
        .exec = {.user = order->user
                             ?: invocation_account(&live->order->job, root_manifest(live->root)),
                 .folder = folder ?: "",
                 .argv = (const char *const *)invocation.argv,
                 .env = (const char *const *)invocation.env},
    };
    if (order->terminal.is_given) {
        message.terminal =
            (struct terminal_size){(uint16_t)order->terminal.cols, (uint16_t)order->terminal.rows};
    }
    const char *user = order->user ?: live->order->job.user ?: root_manifest(live->root)->user;
    command->record = record_new(order, user ?: "user", folder);
    command->record_bytes = record_weigh(command->record);
    command->task = sandbox_spawn(live->sandbox, &message, &events, command, err);
    return command->task != NULL;
}

struct live_command *command_start(struct live *live, const struct command_order *order,
                                   json_t *hidden, struct error *err)
{
    const struct commands *commands = roster_of(live);
    struct live_command *command = g_rc_box_new(struct live_command);
    *command = (struct live_command){.live = live,
                                     .transcript.spool = commands->spool,
                                     .has_terminal = order->terminal.is_given,
                                     .is_input_open = true,
                                     .earlier_oom_kills = commands->oom_kills};
    if (!spawn(command, order, hidden, err)) {
        command_release(command);
        return NULL;
    }
    if (json_is_string(order->input)) {
        task_write(command->task, json_string_value(order->input),
                   json_string_length(order->input));
    }
    if (!json_is_true(order->input) && !command->has_terminal) {
        command_close_input(command);
    }
    if (order->timeout_ms > 0) {
        command->timeout = alarm_new(live->services->base, on_timeout, command);
        alarm_set(command->timeout, order->timeout_ms);
    }
    roster_note(command);
    return command;
}
