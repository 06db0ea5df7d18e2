#include "sandbox/init/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>

#include "lib/base/cleanup.h"

/* More than a terminal holds, of which FIONREAD counts only the first 4 KiB. */
#define TERMINAL_BYTES ((size_t)128 * 1024)

static bool resize(const struct task *task, struct terminal_size size)
{
    struct winsize window = {.ws_row = size.rows, .ws_col = size.cols};
    return ioctl(task->terminal_fd, TIOCSWINSZ, &window) == 0;
}

static bool open_terminal(struct task *task, struct terminal_size size, struct error *err)
{
    int fd = task->terminal_fd = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno == ENOSPC) {
        return error_set(err, ERROR_OVER_QUOTA, "the sandbox has as many terminals as it may");
    }
    struct termios modes;
    if (fd < 0 || ioctl(fd, TIOCSPTLCK, &(int){0}) < 0 || !resize(task, size) ||
        tcgetattr(fd, &modes) < 0) {
        return error_from_errno(err, "make a terminal");
    }
    modes.c_iflag |= IUTF8;
    return tcsetattr(fd, TCSANOW, &modes) == 0 || error_from_errno(err, "set a terminal's modes");
}

bool spawn_start(struct task *task, const struct work_cgroup *cgroup, const struct frame *frame,
                 struct error *err)
{
    CLEANUP(spawn_message_clear) struct spawn_message message = {0};
    if (!spawn_message_decode(frame_cursor(frame), &message, err) ||
        (message.terminal.cols > 0 && !open_terminal(task, message.terminal, err)) ||
        !command_spawn(&task->child, cgroup, task->terminal_fd, &message.exec, err)) {
        return false;
    }
    task_open(task, frame->stream);
    task->input.discards = true;
    task->awaited = POLLIN;
    return true;
}

/* The pid comes first, and then a failure or the end. gVisor would not tell of the end alone. */
static void greet(struct task *task, struct channel *channel)
{
    struct error failure;
    if (task->command_pid == 0 &&
        recv(task->child.control, &task->command_pid, sizeof task->command_pid, MSG_DONTWAIT) > 0) {
        return;
    }
    if (child_failed(&task->child, &failure)) {
        task_report_done(task, &failure, channel);
    } else {
        channel_send_number(channel, FRAME_STARTED, task->id, (uint32_t)task->command_pid);
    }
    task->awaited = 0;
    fd_close(&task->child.control);
}

static void signal_group(const struct task *task, int signal)
{
    if (task->command_pid > 1 && !task->exited) {
        kill(-task->command_pid, signal);
    }
}

static bool steer(struct task *task, const struct frame *frame, struct error *err)
{
    if (frame->type == FRAME_RESIZE) {
        struct terminal_size size;
        if (!terminal_size_decode(frame_cursor(frame), &size, err)) {
            return false;
        }
        resize(task, size);
        return true;
    }
    if (frame->type == FRAME_SIGNAL) {
        uint32_t signal;
        if (!frame_number(frame, NSIG - 1, &signal, err)) {
            return false;
        }
        signal_group(task, (int)signal);
        return true;
    }
    if (!task_steer_command(task, frame, err)) {
        return false;
    }
    /* The shepherd finds them one by one, which a fork bomb could outrun for a while. */
    if (frame->type == FRAME_KILL) {
        signal_group(task, SIGKILL);
    }
    return true;
}

static void drop_output(struct outflow *output)
{
    char bytes[16 * 1024];
    ssize_t count = read(output->fd, bytes, sizeof bytes);
    if (count == 0 || (count < 0 && errno != EAGAIN)) {
        fd_close(&output->fd);
    }
}

static void pump(struct task *task, struct outflow *output, size_t share, struct channel *channel)
{
    if (task->is_reported) {
        drop_output(output);
    } else {
        task_pump_pipe(task, output, share, channel);
    }
}

/* What has been written by now is the command's. */
static void begin_winding_up(struct task *task)
{
    task->is_winding_up = true;
    for (size_t i = 0; i < TASK_OUTPUTS; i++) {
        int unread = 0;
        if (ioctl(task->outputs[i].fd, FIONREAD, &unread) == 0) {
            task->last_bytes[i] = task->terminal_fd >= 0 ? TERMINAL_BYTES : (size_t)unread;
        }
    }
}

/* Returns whether all is sent. Credit is all that it can have to wait for. */
static bool send_last_bytes(struct outflow *output, size_t *left, struct channel *channel)
{
    *left -= outflow_read(output, channel, *left);
    if (output->credit > 0) {
        *left = 0;
    }
    return *left == 0;
}

static bool advance(struct task *task, struct channel *channel, struct error *err)
{
    (void)err;
    if (task->exited && !task->awaited && !task->is_reported) {
        if (!task->is_winding_up) {
            begin_winding_up(task);
        }
        bool is_sent = true;
        for (size_t i = 0; i < TASK_OUTPUTS; i++) {
            is_sent &= send_last_bytes(&task->outputs[i], &task->last_bytes[i], channel);
        }
        if (is_sent) {
            task_report_exit(task, (struct exit_message){0}, channel);
            inflow_clear(&task->input);
            fd_close(&task->terminal_fd);
        }
    }
    task->is_spent = task->is_reported && task->outputs[0].fd < 0 && task->outputs[1].fd < 0;
    return true;
}

const struct task_kind spawn_kind = {REACH_FLOCK, false, steer, greet, pump, advance};
