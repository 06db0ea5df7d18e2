#include "sandbox/init/task.h"

#include <sys/ioctl.h>
#include <sys/wait.h>

#include "lib/base/cleanup.h"
#include "sandbox/init/command.h"
#include "sandbox/init/descendants.h"
#include "sandbox/init/shepherd.h"

struct task *task_new(const struct task_kind *kind)
{
    struct task *task = malloc(sizeof *task);
    if (!task) {
        abort();
    }
    *task = (struct task){.kind = kind,
                          .terminal_fd = -1,
                          .child = CHILD_NONE,
                          .reporter = REPORTER_NONE,
                          .input.fd = -1,
                          .outputs = {{.fd = -1}, {.fd = -1}}};
    return task;
}

static void close_outputs(struct task *task)
{
    for (size_t i = 0; i < TASK_OUTPUTS; i++) {
        fd_close(&task->outputs[i].fd);
    }
}

void task_free(struct task *task)
{
    child_clear(&task->child);
    fd_close(&task->reporter.fd);
    fd_close(&task->terminal_fd);
    inflow_clear(&task->input);
    close_outputs(task);
    free(task);
}

void task_open(struct task *task, uint32_t id)
{
    task->id = id;
    task->input = inflow_open(id + TASK_INPUT, fd_steal(&task->child.input));
    task->outputs[0] = outflow_open(id + TASK_OUTPUT, fd_steal(&task->child.output));
    task->outputs[1] = outflow_open(id + TASK_ERRORS, fd_steal(&task->child.errors));
}

void task_watch(const struct task *task, const struct channel *channel,
                struct pollfd watches[TASK_WATCHES])
{
    int input = inflow_wants_to_write(&task->input) ? task->input.fd : -1;
    int control = task->awaited ? task->child.control : -1;
    watches[TASK_WATCH_START] = (struct pollfd){control, task->awaited, 0};
    watches[TASK_WATCH_INPUT] = (struct pollfd){input, POLLOUT, 0};
    watches[TASK_WATCH_PROGRESS] = (struct pollfd){task->reporter.fd, POLLIN, 0};
    bool may_send =
        !task->awaited && !task->is_winding_up && buffer_size(&channel->unsent) < TURN_BYTES;
    for (size_t i = 0; i < TASK_OUTPUTS; i++) {
        bool reads = task->is_reported || (may_send && outflow_wants_to_read(&task->outputs[i]));
        watches[TASK_WATCH_OUTPUTS + i] =
            (struct pollfd){reads ? task->outputs[i].fd : -1, POLLIN, 0};
    }
}

void task_pump_pipe(struct task *task, struct outflow *output, size_t share,
                    struct channel *channel)
{
    (void)task;
    if (outflow_read(output, channel, share) == 0 && errno != EAGAIN) {
        /* The task's last frame ends its streams, so this is not worth waking the worker. */
        fd_close(&output->fd);
    }
}

void task_pump(struct task *task, const struct pollfd watches[TASK_WATCHES], size_t share,
               struct channel *channel)
{
    if (watches[TASK_WATCH_START].revents) {
        task->kind->greet(task, channel);
    }
    for (size_t i = 0; i < TASK_OUTPUTS; i++) {
        if (watches[TASK_WATCH_OUTPUTS + i].revents) {
            task->kind->pump(task, &task->outputs[i], share, channel);
        }
    }
    if (watches[TASK_WATCH_PROGRESS].revents) {
        reporter_read(&task->reporter);
    }
}

static void signal_command(const struct task *task, int signal)
{
    if (task->kind->reach == REACH_SANDBOX && getpid() == 1) {
        kill(-1, signal);
    } else if (task->kind->reach == REACH_SANDBOX) {
        descendants_signal(signal);
    } else if (!task->exited) {
        kill(task->child.pid, signal == SIGKILL ? SHEPHERD_KILL : SHEPHERD_TERMINATE);
        /* A command that is root can have stopped its shepherd. */
        kill(task->child.pid, SIGCONT);
    }
}

static bool refuse_frame(const struct frame *frame, struct error *err)
{
    return error_set(err, ERROR_INVALID, "init takes no frame of type %u", frame->type);
}

bool task_steer_command(struct task *task, const struct frame *frame, struct error *err)
{
    if (frame->type == FRAME_TERMINATE || frame->type == FRAME_KILL) {
        task->was_killed |= frame->type == FRAME_KILL;
        signal_command(task, frame->type == FRAME_KILL ? SIGKILL : SIGTERM);
    } else if (frame->type == FRAME_PROGRESS) {
        task->reporter.is_muted = false;
    } else {
        return refuse_frame(frame, err);
    }
    return true;
}

static bool steer_transfer(struct task *task, const struct frame *frame, struct error *err)
{
    if (frame->type != FRAME_KILL) {
        return refuse_frame(frame, err);
    }
    if (!task->exited) {
        kill(task->child.pid, SIGKILL);
    }
    /* Nobody wants the rest of a pack, and it must not pass for whole if its child had finished. */
    close_outputs(task);
    task->status = SIGKILL;
    return true;
}

bool task_obey(struct task *task, const struct frame *frame, struct error *err)
{
    uint32_t stream = frame->stream - task->id;
    if (stream == TASK_INPUT && (frame->type == FRAME_DATA || frame->type == FRAME_END)) {
        return inflow_receive(&task->input, frame, err);
    }
    if ((stream == TASK_OUTPUT || stream == TASK_ERRORS) && frame->type == FRAME_CREDIT) {
        return outflow_take_credit(&task->outputs[stream - TASK_OUTPUT], frame, err);
    }
    return task->kind->steer(task, frame, err);
}

void task_take_stock(struct task *task, bool is_init_childless)
{
    task->over = task->exited && (is_init_childless || task->kind->reach != REACH_SANDBOX);
    if (task->exited && !task->over) {
        signal_command(task, SIGKILL);
    }
}

/* Not the end of input: a pipe that was sent over a socket can outlive every process. */
static bool is_drained(int fd)
{
    int unread = 0;
    return fd < 0 || ioctl(fd, FIONREAD, &unread) < 0 || unread == 0;
}

/* Whether its processes are dead and its output is sent. */
static bool is_done(const struct task *task)
{
    return task->over && is_drained(task->outputs[0].fd) && is_drained(task->outputs[1].fd) &&
           is_drained(task->reporter.fd);
}

void task_report_done(struct task *task, const struct error *failure, struct channel *channel)
{
    CLEANUP(buffer_clear) struct buffer payload = {0};
    if (failure) {
        failure_encode(failure, &payload);
    }
    channel_send(channel, FRAME_DONE, task->id, buffer_bytes(&payload), buffer_size(&payload));
    task->is_reported = task->is_spent = true;
}

void task_report_exit(struct task *task, struct exit_message exit, struct channel *channel)
{
    if (WIFSIGNALED(task->status) && exit.start_errno == 0) {
        exit.signal = (uint8_t)WTERMSIG(task->status);
    } else if (exit.start_errno == 0) {
        exit.code = (uint8_t)WEXITSTATUS(task->status);
    }
    CLEANUP(buffer_clear) struct buffer payload = {0};
    exit_message_encode(&exit, &payload);
    channel_send(channel, FRAME_EXITED, task->id, buffer_bytes(&payload), buffer_size(&payload));
    task->is_reported = task->is_spent = true;
}

static bool advance_command(struct task *task, struct channel *channel, struct error *err)
{
    bool has_ended = is_done(task);
    task->reporter.is_muted = task->reporter.is_muted && !has_ended;
    reporter_send(&task->reporter, channel, task->id);
    if (!has_ended) {
        return true;
    }
    struct exit_message exit = {0};
    if (task->status != 0 && child_failed(&task->child, err)) {
        if (err->kind != ERROR_INVALID) {
            return false;
        }
        exit.start_errno = (uint8_t)err->errnum;
    }
    command_survey(&exit);
    task_report_exit(task, exit, channel);
    return true;
}

static bool advance_transfer(struct task *task, struct channel *channel, struct error *err)
{
    (void)err;
    if (!is_done(task)) {
        return true;
    }
    struct error failure;
    if (task->status != 0 && !child_failed(&task->child, &failure)) {
        error_record(&failure, ERROR_SYSTEM,
                     WIFSIGNALED(task->status) ? "the transfer was killed" : "tar failed");
    }
    task_report_done(task, task->status != 0 ? &failure : NULL, channel);
    return true;
}

const struct task_kind command_kind = {REACH_SANDBOX, true, task_steer_command,
                                       .pump = task_pump_pipe, .advance = advance_command};
const struct task_kind lane_kind = {REACH_FLOCK, false, task_steer_command, .pump = task_pump_pipe,
                                    .advance = advance_command};
const struct task_kind transfer_kind = {REACH_CHILD, true, steer_transfer, .pump = task_pump_pipe,
                                        .advance = advance_transfer};
const struct task_kind errand_kind = {REACH_CHILD, false, steer_transfer, .pump = task_pump_pipe,
                                      .advance = advance_transfer};
