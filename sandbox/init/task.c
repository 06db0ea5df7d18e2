#include "sandbox/init/task.h"

#include <sys/ioctl.h>
#include <sys/wait.h>

#include "lib/base/cleanup.h"
#include "sandbox/init/command.h"
#include "sandbox/init/shepherd.h"

struct task *task_new(enum task_reach reach)
{
    struct task *task = malloc(sizeof *task);
    if (!task) {
        abort();
    }
    *task = (struct task){.reach = reach,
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

void task_watch(const struct task *task, struct pollfd watches[TASK_WATCHES])
{
    int input = inflow_wants_to_write(&task->input) ? task->input.fd : -1;
    watches[TASK_WATCH_INPUT] = (struct pollfd){input, POLLOUT, 0};
    watches[TASK_WATCH_PROGRESS] = (struct pollfd){task->reporter.fd, POLLIN, 0};
    for (size_t i = 0; i < TASK_OUTPUTS; i++) {
        int output = outflow_wants_to_read(&task->outputs[i]) ? task->outputs[i].fd : -1;
        watches[TASK_WATCH_OUTPUTS + i] = (struct pollfd){output, POLLIN, 0};
    }
}

void task_pump(struct task *task, const struct pollfd watches[TASK_WATCHES],
               struct channel *channel)
{
    for (size_t i = 0; i < TASK_OUTPUTS; i++) {
        if (watches[TASK_WATCH_OUTPUTS + i].revents & POLLIN) {
            outflow_pump(&task->outputs[i], channel);
        } else if (watches[TASK_WATCH_OUTPUTS + i].revents) {
            /* The task's last frame ends its streams, so this is not worth waking the worker. */
            fd_close(&task->outputs[i].fd);
        }
    }
    if (watches[TASK_WATCH_PROGRESS].revents) {
        reporter_read(&task->reporter);
    }
}

static void signal_command(const struct task *task, int signal)
{
    if (task->reach == REACH_SANDBOX) {
        /* Every process in the sandbox but this one: main() has made sure that we are its PID 1. */
        kill(-1, signal);
    } else if (!task->exited) {
        kill(task->child.pid, signal == SIGKILL ? SHEPHERD_KILL : SHEPHERD_TERMINATE);
    }
}

static void kill_transfer(struct task *task)
{
    if (!task->exited) {
        kill(task->child.pid, SIGKILL);
    }
    /* Nobody wants the rest of a pack, and it must not pass for whole if its child had finished. */
    close_outputs(task);
    task->status = SIGKILL;
}

bool task_obey(struct task *task, const struct frame *frame, struct error *err)
{
    uint32_t stream = frame->stream - task->id;
    bool is_command = task->reach != REACH_CHILD;
    if (stream == TASK_INPUT && (frame->type == FRAME_DATA || frame->type == FRAME_END)) {
        return inflow_receive(&task->input, frame, err);
    }
    if ((stream == TASK_OUTPUT || stream == TASK_ERRORS) && frame->type == FRAME_CREDIT) {
        return outflow_take_credit(&task->outputs[stream - TASK_OUTPUT], frame, err);
    }
    if (is_command && (frame->type == FRAME_TERMINATE || frame->type == FRAME_KILL)) {
        signal_command(task, frame->type == FRAME_KILL ? SIGKILL : SIGTERM);
    } else if (frame->type == FRAME_KILL) {
        kill_transfer(task);
    } else if (frame->type == FRAME_PROGRESS) {
        task->reporter.is_muted = false;
    } else {
        return error_set(err, ERROR_INVALID, "init takes no frame of type %u", frame->type);
    }
    return true;
}

void task_take_stock(struct task *task, bool is_init_childless)
{
    task->over = task->exited && (is_init_childless || task->reach != REACH_SANDBOX);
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

bool task_is_done(const struct task *task)
{
    return task->over && is_drained(task->outputs[0].fd) && is_drained(task->outputs[1].fd) &&
           is_drained(task->reporter.fd);
}

static bool describe_exit(const struct task *task, struct buffer *payload, struct error *err)
{
    struct exit_message exit = {0};
    if (task->status != 0 && child_failed(&task->child, err)) {
        if (err->kind != ERROR_INVALID) {
            return false;
        }
        exit.start_errno = (uint8_t)err->errnum;
    } else if (WIFSIGNALED(task->status)) {
        exit.signal = (uint8_t)WTERMSIG(task->status);
    } else {
        exit.code = (uint8_t)WEXITSTATUS(task->status);
    }
    command_survey(&exit);
    exit_message_encode(&exit, payload);
    return true;
}

static void describe_transfer(const struct task *task, struct buffer *payload)
{
    if (task->status == 0) {
        return;
    }
    struct error failure;
    if (!child_failed(&task->child, &failure)) {
        error_record(&failure, ERROR_SYSTEM,
                     WIFSIGNALED(task->status) ? "the transfer was killed" : "tar failed");
    }
    failure_encode(&failure, payload);
}

bool task_report_end(struct task *task, struct channel *channel, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer payload = {0};
    if (task->reach == REACH_CHILD) {
        describe_transfer(task, &payload);
    } else if (!describe_exit(task, &payload, err)) {
        return false;
    }
    task->reporter.is_muted = false;
    reporter_send(&task->reporter, channel, task->id);
    channel_send(channel, task->reach == REACH_CHILD ? FRAME_DONE : FRAME_EXITED, task->id,
                 buffer_bytes(&payload), buffer_size(&payload));
    return true;
}
