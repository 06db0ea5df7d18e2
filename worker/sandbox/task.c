#include "worker/sandbox/task.h"

#include <fcntl.h>
#include <glib.h>

#include "lib/base/cleanup.h"
#include "lib/wire/message.h"
#include "worker/sandbox/internal.h"

void task_clear(struct task *task)
{
    g_clear_pointer(&task->pipe_event, event_free);
    fd_close(&task->input.fd);
    buffer_clear(&task->unsent_input);
    for (size_t i = 0; i < OUTPUT_STREAMS; i++) {
        inflow_clear(&task->outputs[i]);
    }
    *task = TASK_NONE;
}

static void send_held_input(struct sandbox *sandbox)
{
    struct task *task = &sandbox->task;
    struct buffer *held = &task->unsent_input;
    buffer_consume(
        held, outflow_send(&task->input, &sandbox->channel, buffer_bytes(held), buffer_size(held)));
    if (buffer_size(held) == 0) {
        channel_send(&sandbox->channel, FRAME_END, task->input.stream, NULL, 0);
    }
}

/* The event fires once each time, so it is never pending when a flow closes its descriptor. */
static void watch_pipe(struct task *task)
{
    if (outflow_wants_to_read(&task->input) || inflow_wants_to_write(&task->outputs[0])) {
        event_add(task->pipe_event, NULL);
    }
}

static void conclude_transfer(struct task *task)
{
    if (task->over && !inflow_wants_to_write(&task->outputs[0])) {
        struct task ended = *task;
        task_clear(task);
        ended.done(ended.context, ended.failure.kind != 0 ? &ended.failure : NULL);
    }
}

/* Nobody is left to read the rest, so it must not wait for credit. */
static void abandon_pack(struct sandbox *sandbox, const char *why)
{
    struct task *task = &sandbox->task;
    event_del(task->pipe_event);
    fd_close(&task->outputs[0].fd);
    if (task->failure.kind == 0) {
        error_record(&task->failure, ERROR_SYSTEM, "%s", why);
    }
    channel_send(&sandbox->channel, FRAME_KILL, task->id, NULL, 0);
}

static void on_pipe_ready(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct sandbox *sandbox = context;
    struct task *task = &sandbox->task;
    outflow_pump(&task->input, &sandbox->channel);
    if (task->kind == FRAME_PACK) {
        inflow_pump(&task->outputs[0], &sandbox->channel);
        if (task->outputs[0].reader_gone) {
            abandon_pack(sandbox, "the outputs were not read to their end");
        }
    }
    watch_pipe(task);
    sandbox_flush(sandbox);
    conclude_transfer(task);
}

/* The task is to read (EV_READ) or write `fd`, and to close it. */
static void adopt_pipe(struct sandbox *sandbox, int fd, short use)
{
    struct task *task = &sandbox->task;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    *(use == EV_READ ? &task->input.fd : &task->outputs[0].fd) = fd;
    task->pipe_event = event_new(pool_base(sandbox->pool), fd, use, on_pipe_ready, sandbox);
}

/* Returns the caller's end, which blocks, or -1. */
static int open_pipe(struct sandbox *sandbox, short our_use, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        error_record_errno(err, "make a pipe");
        return -1;
    }
    adopt_pipe(sandbox, our_use == EV_READ ? ends[0] : ends[1], our_use);
    return our_use == EV_READ ? ends[1] : ends[0];
}

static bool check_free(const struct sandbox *sandbox, struct error *err)
{
    if (sandbox->phase != SANDBOX_READY || sandbox->task.kind != 0) {
        return error_set(err, ERROR_SYSTEM, "the sandbox is not ready for a task");
    }
    return true;
}

static void begin(struct sandbox *sandbox, enum frame_type kind, const struct buffer *payload,
                  void *context)
{
    struct task *task = &sandbox->task;
    task->kind = kind;
    task->id = sandbox->last_task_id += TASK_STREAMS;
    task->context = context;
    task->input = outflow_open(task->id + TASK_INPUT, task->input.fd);
    task->outputs[0] = inflow_open(task->id + TASK_OUTPUT, task->outputs[0].fd);
    task->outputs[1] = inflow_open(task->id + TASK_ERRORS, -1);
    channel_send(&sandbox->channel, kind, task->id, buffer_bytes(payload), buffer_size(payload));
    if (task->input.fd < 0) {
        send_held_input(sandbox);
    }
    watch_pipe(task);
    sandbox_flush(sandbox);
}

bool task_exec_reading(struct sandbox *sandbox, const struct command *command, int input_fd,
                       const struct command_events *events, void *context, struct error *err)
{
    AUTO_CLOSE int input = input_fd;
    struct exec_message message = {command->as_root ? "0:0" : sandbox->user,
                                   command->folder ?: "/job", command->argv, command->env};
    CLEANUP(buffer_clear) struct buffer payload = {0};
    if (!check_free(sandbox, err) || !exec_message_encode(&message, &payload, err)) {
        return false;
    }
    if (input >= 0) {
        adopt_pipe(sandbox, fd_steal(&input), EV_READ);
    } else if (command->input_fd) {
        *command->input_fd = open_pipe(sandbox, EV_READ, err);
        if (*command->input_fd < 0) {
            return false;
        }
    } else if (command->input) {
        buffer_put(&sandbox->task.unsent_input, command->input, command->input_size);
    }
    sandbox->task.events = events;
    begin(sandbox, FRAME_EXEC, &payload, context);
    return true;
}

bool sandbox_exec(struct sandbox *sandbox, const struct command *command,
                  const struct command_events *events, void *context, struct error *err)
{
    return task_exec_reading(sandbox, command, -1, events, context, err);
}

int sandbox_unpack(struct sandbox *sandbox, transfer_done *done, void *context, struct error *err)
{
    int fd = check_free(sandbox, err) ? open_pipe(sandbox, EV_READ, err) : -1;
    if (fd >= 0) {
        sandbox->task.done = done;
        CLEANUP(buffer_clear) struct buffer payload = {0};
        buffer_put_string(&payload, sandbox->user);
        begin(sandbox, FRAME_UNPACK, &payload, context);
    }
    return fd;
}

static int start_pack(struct sandbox *sandbox, struct pack_message message, transfer_done *done,
                      void *context, struct error *err)
{
    int fd = check_free(sandbox, err) ? open_pipe(sandbox, EV_WRITE, err) : -1;
    if (fd >= 0) {
        CLEANUP(buffer_clear) struct buffer payload = {0};
        pack_message_encode(&message, &payload);
        sandbox->task.done = done;
        begin(sandbox, FRAME_PACK, &payload, context);
    }
    return fd;
}

int sandbox_pack(struct sandbox *sandbox, const struct pack_bounds *bounds, transfer_done *done,
                 void *context, struct error *err)
{
    struct pack_message message = {bounds->entries, MIN(bounds->depth, PACK_DEPTH_MAX),
                                   .bytes = MAX(bounds->bytes, 0)};
    return start_pack(sandbox, message, done, context, err);
}

int sandbox_pack_changes(struct sandbox *sandbox, transfer_done *done, void *context,
                         struct error *err)
{
    return start_pack(sandbox, (struct pack_message){.is_layer = true}, done, context, err);
}

void sandbox_pause_output(struct sandbox *sandbox, enum output_stream stream, bool paused)
{
    struct task *task = &sandbox->task;
    if (task->kind != FRAME_EXEC) {
        return;
    }
    task->paused[stream] = paused;
    if (!paused) {
        inflow_grant(&task->outputs[stream], &sandbox->channel);
        sandbox_flush(sandbox);
    }
}

void sandbox_terminate(struct sandbox *sandbox)
{
    if (sandbox->task.kind == FRAME_EXEC) {
        channel_send(&sandbox->channel, FRAME_TERMINATE, sandbox->task.id, NULL, 0);
        sandbox_flush(sandbox);
    }
}

void sandbox_kill(struct sandbox *sandbox)
{
    struct task *task = &sandbox->task;
    if (task->kind == FRAME_PACK) {
        abandon_pack(sandbox, "the transfer was killed");
        /* If init is done with it already, no frame will come to end it. */
        event_active(task->pipe_event, EV_WRITE, 0);
    } else if (task->kind != 0) {
        channel_send(&sandbox->channel, FRAME_KILL, task->id, NULL, 0);
    }
    sandbox_flush(sandbox);
}

static bool receive_credit(struct sandbox *sandbox, const struct frame *frame, struct error *err)
{
    struct task *task = &sandbox->task;
    if (!outflow_take_credit(&task->input, frame, err)) {
        return false;
    }
    if (buffer_size(&task->unsent_input) > 0) {
        send_held_input(sandbox);
    }
    watch_pipe(task);
    return true;
}

static bool receive_output(struct sandbox *sandbox, enum output_stream stream,
                           const struct frame *frame, struct error *err)
{
    struct task *task = &sandbox->task;
    struct inflow *flow = &task->outputs[stream];
    if (task->kind == FRAME_PACK && stream == OUTPUT_STDOUT) {
        bool received = inflow_receive(flow, frame, err);
        watch_pipe(task);
        return received;
    }
    if (!inflow_account(flow, frame, err)) {
        return false;
    }
    if (task->kind == FRAME_EXEC && frame->size > 0) {
        task->events->output(task->context, stream, frame->payload, frame->size);
    }
    /* After the callback, which may have paused the stream, or ended the task. */
    if (task->kind == FRAME_EXEC && !task->paused[stream]) {
        inflow_grant(flow, &sandbox->channel);
    }
    return true;
}

static bool receive_exit(struct task *task, const struct frame *frame, struct error *err)
{
    struct exit_message message;
    if (!exit_message_decode(frame_cursor(frame), &message, err)) {
        return false;
    }
    struct command_exit exit = {
        .start_errno = message.start_errno,
        .code = message.signal != 0 ? -1 : message.code,
        .signal = message.signal,
        .disk_full = message.disk_full,
        .nothing_to_collect = message.nothing_to_collect,
    };
    struct task ended = *task;
    task_clear(task);
    ended.events->exited(ended.context, &exit);
    return true;
}

static bool receive_done(struct task *task, const struct frame *frame, struct error *err)
{
    if (frame->size > 0 && task->failure.kind == 0 &&
        !failure_decode(frame_cursor(frame), &task->failure, err)) {
        return false;
    }
    task->over = true;
    conclude_transfer(task);
    return true;
}

bool task_receive(struct sandbox *sandbox, const struct frame *frame, struct error *err)
{
    struct task *task = &sandbox->task;
    uint32_t stream = task->kind != 0 && !task->over ? frame->stream - task->id : TASK_STREAMS;
    bool is_output = stream == TASK_OUTPUT || stream == TASK_ERRORS;
    if (is_output && (frame->type == FRAME_DATA || frame->type == FRAME_END)) {
        return receive_output(sandbox, stream == TASK_OUTPUT ? OUTPUT_STDOUT : OUTPUT_STDERR, frame,
                              err);
    }
    if (stream == TASK_INPUT && frame->type == FRAME_CREDIT) {
        return receive_credit(sandbox, frame, err);
    }
    if (stream == TASK_INPUT && frame->type == FRAME_EXITED && task->kind == FRAME_EXEC) {
        return receive_exit(task, frame, err);
    }
    if (stream == TASK_INPUT && frame->type == FRAME_DONE && task->kind != FRAME_EXEC) {
        return receive_done(task, frame, err);
    }
    return error_set(err, ERROR_INVALID, "it sent a frame of type %u out of turn", frame->type);
}
