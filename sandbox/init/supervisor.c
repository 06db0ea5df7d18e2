#include "sandbox/init/supervisor.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "lib/base/cleanup.h"
#include "lib/wire/keeper.h"
#include "sandbox/init/account.h"
#include "sandbox/init/transfer.h"

#define TASK_NONE \
    ((struct task){.child = CHILD_NONE, .input.fd = -1, .outputs = {{.fd = -1}, {.fd = -1}}})

struct pack_order {
    const char *user;
    struct pack_message bounds;
};

bool supervisor_init(struct supervisor *supervisor, int channel_fd, struct work_cgroup cgroup,
                     struct error *err)
{
    *supervisor = (struct supervisor){
        .channel = {.fd = channel_fd, .payload_max = FRAME_PAYLOAD_MAX},
        .cgroup = cgroup,
        .blank = CHILD_NONE,
        .task = TASK_NONE,
    };
    return command_prepare(&supervisor->blank, &supervisor->cgroup, err);
}

static bool run_unpack(const void *user, struct error *err)
{
    return account_assume(user, &(struct account){0}, err) && transfer_unpack(err);
}

/* Only a ROOT_EXPORT sandbox has that folder, and there the program is the host's. */
static bool pack_layer(struct error *err)
{
    execle("/usr/bin/tar", "tar", "--create", "--file=-", "--directory=" LAYER_MOUNT_POINT,
           "--format=posix", "--pax-option=delete=atime,delete=ctime", "--sort=name",
           "--numeric-owner", "--xattrs", "--xattrs-include=*", "--anchored", "--exclude=./job/out",
           "--exclude=./job/result.json", ".", NULL, (char *[]){NULL});
    return error_from_errno(err, "run tar");
}

static bool run_pack(const void *context, struct error *err)
{
    const struct pack_order *order = context;
    bool is_layer = order->bounds.is_layer;
    return account_assume(is_layer ? "0:0" : order->user, &(struct account){0}, err) &&
           (is_layer ? pack_layer(err) : transfer_pack(&order->bounds, err));
}

static bool start_command(struct supervisor *supervisor, const struct frame *frame,
                          struct error *err)
{
    CLEANUP(exec_message_clear) struct exec_message message = {0};
    if (!exec_message_decode(frame_cursor(frame), &message, err)) {
        return false;
    }
    if (supervisor->blank.pid == 0 &&
        !command_prepare(&supervisor->blank, &supervisor->cgroup, err)) {
        return false;
    }
    command_start(&supervisor->blank, frame);
    supervisor->reads_as_root = *message.user != '\0';
    supervisor->task.child = supervisor->blank;
    supervisor->blank = CHILD_NONE;
    return true;
}

/* Transfers stay in init's cgroup: they are not the job's use, and its limits do not starve them.
 */
static bool start_child(struct supervisor *supervisor, const struct frame *frame, struct error *err)
{
    struct child *child = &supervisor->task.child;
    if (frame->type == FRAME_EXEC) {
        return start_command(supervisor, frame, err);
    }
    if (frame->type == FRAME_UNPACK) {
        struct cursor in = frame_cursor(frame);
        return child_start(child, run_unpack, cursor_string(&in), err);
    }
    struct pack_order order = {.user = supervisor->reads_as_root ? "0:0" : ""};
    return pack_message_decode(frame_cursor(frame), &order.bounds, err) &&
           child_start(child, run_pack, &order, err);
}

static bool start_task(struct supervisor *supervisor, const struct frame *frame, struct error *err)
{
    struct task *task = &supervisor->task;
    if (task->kind != 0 || frame->stream % TASK_STREAMS != 0) {
        return error_set(err, ERROR_INVALID, "task %u cannot start now", frame->stream);
    }
    if (!start_child(supervisor, frame, err)) {
        return false;
    }
    task->kind = frame->type;
    task->id = frame->stream;
    task->input = inflow_open(task->id + TASK_INPUT, fd_steal(&task->child.input));
    task->outputs[0] = outflow_open(task->id + TASK_OUTPUT, fd_steal(&task->child.output));
    task->outputs[1] = outflow_open(task->id + TASK_ERRORS, fd_steal(&task->child.errors));
    return true;
}

static void close_outputs(struct task *task)
{
    for (size_t i = 0; i < TASK_OUTPUTS; i++) {
        fd_close(&task->outputs[i].fd);
    }
}

static void kill_task(struct task *task)
{
    if (task->kind == FRAME_EXEC) {
        /* Every process in the sandbox but this one: main() has made sure that we are its PID 1. */
        kill(-1, SIGKILL);
        return;
    }
    if (!task->exited) {
        kill(task->child.pid, SIGKILL);
    }
    /* Nobody wants the rest of a pack, and it must not pass for whole if its child had finished. */
    close_outputs(task);
    task->status = SIGKILL;
}

bool supervisor_obey(struct supervisor *supervisor, const struct frame *frame, struct error *err)
{
    struct task *task = &supervisor->task;
    if (frame->type == FRAME_EXEC || frame->type == FRAME_UNPACK || frame->type == FRAME_PACK) {
        return start_task(supervisor, frame, err);
    }
    uint32_t stream = frame->stream - task->id;
    if (task->kind == 0 || stream >= TASK_STREAMS) {
        /* It was on its way when its task ended. */
        return true;
    }
    if (stream == TASK_INPUT && (frame->type == FRAME_DATA || frame->type == FRAME_END)) {
        return inflow_receive(&task->input, frame, err);
    }
    if ((stream == TASK_OUTPUT || stream == TASK_ERRORS) && frame->type == FRAME_CREDIT) {
        return outflow_take_credit(&task->outputs[stream - TASK_OUTPUT], frame, err);
    }
    if (frame->type == FRAME_TERMINATE && task->kind == FRAME_EXEC) {
        kill(-1, SIGTERM);
        return true;
    }
    if (frame->type == FRAME_KILL) {
        kill_task(task);
        return true;
    }
    return error_set(err, ERROR_INVALID, "init takes no frame of type %u", frame->type);
}

void supervisor_reap(struct supervisor *supervisor)
{
    struct task *task = &supervisor->task;
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
        if (pid == supervisor->blank.pid) {
            child_clear(&supervisor->blank);
        } else if (pid == task->child.pid && !task->exited && !WIFSTOPPED(status)) {
            task->exited = true;
            task->status = status;
        }
    }
    bool childless = pid < 0;
    task->over = task->exited && (childless || task->kind != FRAME_EXEC);
    if (task->exited && !task->over) {
        kill_task(task);
    }
}

/* Not the end of input: a pipe that was sent over a socket can outlive every process. */
static bool is_drained(const struct outflow *flow)
{
    int unread = 0;
    return flow->fd < 0 || ioctl(flow->fd, FIONREAD, &unread) < 0 || unread == 0;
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

bool supervisor_conclude(struct supervisor *supervisor, struct error *err)
{
    struct task *task = &supervisor->task;
    if (!task->over || !is_drained(&task->outputs[0]) || !is_drained(&task->outputs[1])) {
        return true;
    }
    CLEANUP(buffer_clear) struct buffer payload = {0};
    if (task->kind != FRAME_EXEC) {
        describe_transfer(task, &payload);
    } else if (!describe_exit(task, &payload, err)) {
        return false;
    }
    channel_send(&supervisor->channel, task->kind == FRAME_EXEC ? FRAME_EXITED : FRAME_DONE,
                 task->id, buffer_bytes(&payload), buffer_size(&payload));
    child_clear(&task->child);
    inflow_clear(&task->input);
    close_outputs(task);
    *task = TASK_NONE;
    return true;
}
