#include "worker/sandbox/task.h"

#include <fcntl.h>
#include <glib.h>

#include "lib/base/cleanup.h"
#include "lib/base/units.h"
#include "lib/wire/message.h"
#include "worker/sandbox/internal.h"
#include "worker/sandbox/live_task.h"

/* Init has to hold all input that it cannot pass on, so each of many tasks gets a small window. */
#define FEW_TASKS 16

/* The time for a sandbox's files to move: this, and what its whole disk takes at this rate. */
#define TRANSFER_PATIENCE_MS (10 * MINUTE_MS)
#define TRANSFER_BYTES_PER_MS 256

void task_free(struct task *task)
{
    g_queue_remove(&task->sandbox->tasks, task);
    g_clear_pointer(&task->pipe_event, event_free);
    fd_close(&task->input.fd);
    buffer_clear(&task->unsent_input);
    for (size_t i = 0; i < OUTPUT_STREAMS; i++) {
        inflow_clear(&task->outputs[i]);
    }
    g_free(task);
}

static void send_order(struct task *task, enum frame_type order)
{
    channel_send(&task->sandbox->channel, order, task->id, NULL, 0);
    sandbox_flush(task->sandbox);
}

size_t task_send_input(struct task *task, const uint8_t *data, size_t size)
{
    size_t window = task->sandbox->tasks.length <= FEW_TASKS ? FLOW_WINDOW : FRAME_DATA_MAX;
    size_t room = window - MIN(window, FLOW_WINDOW - task->input.credit);
    return outflow_send(&task->input, &task->sandbox->channel, data, MIN(size, room));
}

static void send_held_input(struct task *task)
{
    struct buffer *held = &task->unsent_input;
    buffer_consume(held, task_send_input(task, buffer_bytes(held), buffer_size(held)));
    buffer_trim(held);
    if (buffer_size(held) == 0 && !task->is_input_open) {
        channel_send(&task->sandbox->channel, FRAME_END, task->input.stream, NULL, 0);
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
        task_free(task);
        if (ended.done) {
            ended.done(ended.context, ended.failure.kind != 0 ? &ended.failure : NULL);
        }
    }
}

/* Nobody is left to read the rest, so it must not wait for credit. */
static void abandon_pack(struct task *task, const char *why)
{
    event_del(task->pipe_event);
    fd_close(&task->outputs[0].fd);
    if (task->failure.kind == 0) {
        error_record(&task->failure, ERROR_SYSTEM, "%s", why);
    }
    send_order(task, FRAME_KILL);
}

static void on_pipe_ready(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct task *task = context;
    outflow_pump(&task->input, &task->sandbox->channel);
    if (task->kind == FRAME_PACK) {
        inflow_pump(&task->outputs[0], &task->sandbox->channel);
        if (task->outputs[0].reader_gone) {
            abandon_pack(task, "the outputs were not read to their end");
        }
    }
    watch_pipe(task);
    sandbox_flush(task->sandbox);
    conclude_transfer(task);
}

/* The task is to read (EV_READ) or write `fd`, and to close it. */
static void adopt_pipe(struct task *task, int fd, short use)
{
    fcntl(fd, F_SETFL, O_NONBLOCK);
    *(use == EV_READ ? &task->input.fd : &task->outputs[0].fd) = fd;
    task->pipe_event = event_new(pool_base(task->sandbox->pool), fd, use, on_pipe_ready, task);
}

/* Returns the caller's end, which blocks; or frees the task, and returns -1. */
static int open_pipe(struct task *task, short our_use, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        error_record_errno(err, "make a pipe");
        task_free(task);
        return -1;
    }
    adopt_pipe(task, our_use == EV_READ ? ends[0] : ends[1], our_use);
    return our_use == EV_READ ? ends[1] : ends[0];
}

struct task *task_new(struct sandbox *sandbox, enum frame_type kind, bool runs_alone, void *context,
                      struct error *err)
{
    const struct task *other = g_queue_peek_head(&sandbox->tasks);
    if (sandbox->phase != SANDBOX_READY || (other && (other->runs_alone || runs_alone))) {
        error_record(err, ERROR_SYSTEM, "the sandbox is not ready for a task");
        return NULL;
    }
    uint32_t id = sandbox->last_task_id += TASK_STREAMS;
    struct task *task = g_new(struct task, 1);
    *task = (struct task){
        .sandbox = sandbox,
        .kind = kind,
        .runs_alone = runs_alone,
        .id = id,
        .context = context,
        .input = outflow_open(id + TASK_INPUT, -1),
        .outputs = {inflow_open(id + TASK_OUTPUT, -1), inflow_open(id + TASK_ERRORS, -1)},
    };
    g_queue_push_tail(&sandbox->tasks, task);
    return task;
}

void task_begin(struct task *task, const struct buffer *payload)
{
    channel_send(&task->sandbox->channel, task->kind, task->id, buffer_bytes(payload),
                 buffer_size(payload));
    if (task->input.fd < 0) {
        send_held_input(task);
    }
    watch_pipe(task);
    sandbox_flush(task->sandbox);
}

struct task *task_exec_reading(struct sandbox *sandbox, const struct command *command, int input_fd,
                               const struct command_events *events, void *context,
                               struct error *err)
{
    AUTO_CLOSE int input = input_fd;
    struct exec_message message = {command->as_root ? "0:0" : sandbox->user,
                                   command->folder ?: "/job",
                                   command->argv,
                                   command->env,
                                   command->lane,
                                   command->new_folders};
    CLEANUP(buffer_clear) struct buffer payload = {0};
    struct task *task = exec_message_encode(&message, &payload, err)
                            ? task_new(sandbox, FRAME_EXEC, !command->lane, context, err)
                            : NULL;
    if (!task) {
        return NULL;
    }
    if (input >= 0) {
        adopt_pipe(task, fd_steal(&input), EV_READ);
    } else if (command->input_fd) {
        *command->input_fd = open_pipe(task, EV_READ, err);
        if (*command->input_fd < 0) {
            return NULL;
        }
    } else if (command->input) {
        buffer_put(&task->unsent_input, command->input, command->input_size);
    }
    task->events = events;
    task_begin(task, &payload);
    return task;
}

struct task *sandbox_exec(struct sandbox *sandbox, const struct command *command,
                          const struct command_events *events, void *context, struct error *err)
{
    return task_exec_reading(sandbox, command, -1, events, context, err);
}

bool sandbox_preload(struct sandbox *sandbox, const struct command *command, transfer_done *done,
                     void *context, struct error *err)
{
    struct exec_message message = {sandbox->user, "/job", command->argv, .env = command->env};
    CLEANUP(buffer_clear) struct buffer payload = {0};
    struct task *task = exec_message_encode(&message, &payload, err)
                            ? task_new(sandbox, FRAME_PRELOAD, true, context, err)
                            : NULL;
    if (task) {
        task->done = done;
        task_begin(task, &payload);
    }
    return task != NULL;
}

static int start_transfer(struct sandbox *sandbox, enum frame_type kind,
                          const struct buffer *payload, transfer_done *done, void *context,
                          struct error *err)
{
    struct task *task = task_new(sandbox, kind, true, context, err);
    int fd = task ? open_pipe(task, kind == FRAME_UNPACK ? EV_READ : EV_WRITE, err) : -1;
    if (fd >= 0) {
        task->done = done;
        task_begin(task, payload);
    }
    return fd;
}

int sandbox_unpack(struct sandbox *sandbox, transfer_done *done, void *context, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer payload = {0};
    buffer_put_string(&payload, sandbox->user);
    return start_transfer(sandbox, FRAME_UNPACK, &payload, done, context, err);
}

static int start_pack(struct sandbox *sandbox, struct pack_message message, transfer_done *done,
                      void *context, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer payload = {0};
    pack_message_encode(&message, &payload);
    return start_transfer(sandbox, FRAME_PACK, &payload, done, context, err);
}

int sandbox_pack(struct sandbox *sandbox, const struct pack_bounds *bounds, transfer_done *done,
                 void *context, struct error *err)
{
    struct pack_message message = {bounds->entries, MIN(bounds->depth, PACK_DEPTH_MAX),
                                   .bytes = MAX(bounds->bytes, 0)};
    return start_pack(sandbox, message, done, context, err);
}

int sandbox_pack_changes(struct sandbox *sandbox, bool is_whole, transfer_done *done, void *context,
                         struct error *err)
{
    return start_pack(sandbox, (struct pack_message){.is_layer = true, .is_whole = is_whole}, done,
                      context, err);
}

int64_t transfer_patience_ms(int64_t disk_bytes)
{
    return TRANSFER_PATIENCE_MS + disk_bytes / TRANSFER_BYTES_PER_MS;
}

static void grant_credit(struct task *task)
{
    for (size_t i = 0; !task->is_paused && i < OUTPUT_STREAMS; i++) {
        inflow_grant(&task->outputs[i], &task->sandbox->channel);
    }
}

void task_pause_output(struct task *task, bool paused)
{
    task->is_paused = paused;
    grant_credit(task);
    sandbox_flush(task->sandbox);
}

void task_ask_progress(struct task *task)
{
    send_order(task, FRAME_PROGRESS);
}

void task_terminate(struct task *task)
{
    if (task->kind == FRAME_EXEC || task->kind == FRAME_SPAWN) {
        send_order(task, FRAME_TERMINATE);
    }
}

void task_kill(struct task *task)
{
    if (task->kind == FRAME_PACK) {
        abandon_pack(task, "the transfer was killed");
        /* If init is done with it already, no frame will come to end it. */
        event_active(task->pipe_event, EV_WRITE, 0);
    } else {
        send_order(task, FRAME_KILL);
    }
}

void sandbox_terminate(struct sandbox *sandbox)
{
    for (GList *link = sandbox->tasks.head; link; link = link->next) {
        task_terminate(link->data);
    }
}

void sandbox_kill(struct sandbox *sandbox)
{
    for (GList *link = sandbox->tasks.head; link; link = link->next) {
        task_kill(link->data);
    }
}

static bool receive_credit(struct task *task, const struct frame *frame, struct error *err)
{
    if (!outflow_take_credit(&task->input, frame, err)) {
        return false;
    }
    watch_pipe(task);
    if (buffer_size(&task->unsent_input) > 0) {
        send_held_input(task);
        if (task->is_input_open && buffer_size(&task->unsent_input) == 0) {
            task->live_events->room(task->context);
        }
    }
    return true;
}

static bool receive_output(struct task *task, enum output_stream stream, const struct frame *frame,
                           struct error *err)
{
    struct sandbox *sandbox = task->sandbox;
    struct inflow *flow = &task->outputs[stream];
    if (task->kind == FRAME_PACK && stream == OUTPUT_STDOUT) {
        bool received = inflow_receive(flow, frame, err);
        watch_pipe(task);
        return received;
    }
    if (!inflow_account(flow, frame, err)) {
        return false;
    }
    if (task->live_events && task->live_events->output_ended && frame->type == FRAME_END) {
        task->live_events->output_ended(task->context);
    } else if (task->events && frame->size > 0) {
        task->events->output(task->context, stream, frame->payload, frame->size);
        /* The callback may have paused the task, or released the sandbox. */
        if (sandbox->phase == SANDBOX_READY) {
            grant_credit(task);
        }
    }
    return true;
}

static bool receive_progress(struct task *task, const struct frame *frame, struct error *err)
{
    if (frame->size > PROGRESS_LINE_MAX) {
        return error_set(err, ERROR_INVALID, "it sent a line of progress that is too long");
    }
    if (task->events->progress) {
        task->events->progress(task->context, (const char *)frame->payload, frame->size);
    }
    return true;
}

static bool receive_start(struct task *task, const struct frame *frame, struct error *err)
{
    uint32_t pid;
    if (!frame_number(frame, INT32_MAX, &pid, err)) {
        return false;
    }
    task->has_started = true;
    if (task->live_events->started) {
        task->live_events->started(task->context, (int)pid);
    }
    return true;
}

static void end_command(struct task *task, const struct command_exit *exit)
{
    struct task ended = *task;
    task_free(task);
    if (ended.events->exited) {
        ended.events->exited(ended.context, exit);
    }
}

bool task_collapse(struct sandbox *sandbox)
{
    static const struct command_exit killed = {
        .code = -1, .signal = SIGKILL, .nothing_to_collect = true, .has_collapsed = true};
    struct task *task = g_queue_peek_head(&sandbox->tasks);
    if (!task || task->kind != FRAME_EXEC) {
        return false;
    }
    end_command(task, &killed);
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
    end_command(task, &exit);
    return true;
}

static bool receive_done(struct task *task, const struct frame *frame, struct error *err)
{
    if (frame->size > 0 && task->failure.kind == 0 &&
        !failure_decode(frame_cursor(frame), &task->failure, err)) {
        return false;
    }
    if (task->kind == FRAME_SPAWN && task->failure.kind == 0) {
        return error_set(err, ERROR_INVALID, "it gave no reason why a command did not start");
    }
    task->over = true;
    conclude_transfer(task);
    return true;
}

static struct task *find_task(const struct sandbox *sandbox, uint32_t stream)
{
    for (const GList *link = sandbox->tasks.head; link; link = link->next) {
        struct task *task = link->data;
        if (stream - task->id < TASK_STREAMS && !task->over) {
            return task;
        }
    }
    return NULL;
}

typedef bool frame_receiver(struct task *task, const struct frame *frame, struct error *err);

static bool is_starting(const struct task *task)
{
    return (task->kind == FRAME_SPAWN || task->kind == FRAME_CONNECT) && !task->has_started;
}

/* For a frame that is about the whole task. NULL if it is out of turn. */
static frame_receiver *receiver_of(const struct task *task, enum frame_type type)
{
    bool exits = task->kind == FRAME_EXEC || (task->kind == FRAME_SPAWN && task->has_started);
    switch (type) {
    case FRAME_CREDIT:
        return receive_credit;
    case FRAME_STARTED:
        return is_starting(task) ? receive_start : NULL;
    case FRAME_PROGRESS:
        return task->kind == FRAME_EXEC ? receive_progress : NULL;
    case FRAME_EXITED:
        return exits ? receive_exit : NULL;
    case FRAME_DONE:
        return exits ? NULL : receive_done;
    default:
        return NULL;
    }
}

bool task_receive(struct sandbox *sandbox, const struct frame *frame, struct error *err)
{
    struct task *task = find_task(sandbox, frame->stream);
    uint32_t stream = task ? frame->stream - task->id : TASK_STREAMS;
    bool is_output = stream == TASK_OUTPUT || stream == TASK_ERRORS;
    if (is_output && (frame->type == FRAME_DATA || frame->type == FRAME_END) &&
        !is_starting(task)) {
        return receive_output(task, stream == TASK_OUTPUT ? OUTPUT_STDOUT : OUTPUT_STDERR, frame,
                              err);
    }
    frame_receiver *receive = stream == TASK_INPUT ? receiver_of(task, frame->type) : NULL;
    return receive ? receive(task, frame, err)
                   : error_set(err, ERROR_INVALID, "it sent a frame of type %u out of turn",
                               frame->type);
}
