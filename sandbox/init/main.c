/*
 * mayfly-init: PID 1 of a sandbox. It runs what the worker asks for over its channel, and exits
 * when that closes, which takes every other process with it.
 *
 * It starts with the channel as descriptor 3, and the files that join the `work` cgroup after it.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include "lib/base/cleanup.h"
#include "lib/wire/keeper.h"
#include "sandbox/init/oracle.h"
#include "sandbox/init/supervisor.h"

#define NOBODY_ID 65534

enum watch {
    WATCH_CHANNEL,
    WATCH_CHILDREN,
    WATCH_QUESTIONS,
    WATCH_INPUT,
    WATCH_OUTPUTS,
    WATCH_COUNT = WATCH_OUTPUTS + TASK_OUTPUTS,
};

/* Also keeps them from commands, should one ever get that far with them open. */
static struct work_cgroup adopt_cgroup(void)
{
    struct work_cgroup cgroup = {.first_fd = INHERITED_SOCKET_FD + 1};
    while (fcntl(cgroup.first_fd + cgroup.fd_count, F_SETFD, FD_CLOEXEC) == 0) {
        cgroup.fd_count++;
    }
    return cgroup;
}

/* Returns a descriptor that is readable when a child has died, or -1. */
static int shield_self(struct error *err)
{
    /*
     * A job may be root as well. It cannot trace a process that is not dumpable, nor set the
     * resource limits of one whose user ids differ from each other.
     */
    if (setresuid(0, 0, NOBODY_ID) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0) {
        error_record_errno(err, "shield init");
        return -1;
    }
    /* With no handlers, PID 1 is deaf to every signal from inside its sandbox. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0) {
        error_record_errno(err, "watch for children");
    }
    return fd;
}

static bool await_events(const struct supervisor *supervisor, int children_fd,
                         struct pollfd *watches, struct error *err)
{
    const struct task *task = &supervisor->task;
    short sending = buffer_size(&supervisor->channel.unsent) > 0 ? POLLOUT : 0;
    int input = inflow_wants_to_write(&task->input) ? task->input.fd : -1;
    watches[WATCH_CHANNEL] = (struct pollfd){supervisor->channel.fd, POLLIN | sending, 0};
    watches[WATCH_CHILDREN] = (struct pollfd){children_fd, POLLIN, 0};
    watches[WATCH_QUESTIONS] = (struct pollfd){INHERITED_QUESTIONS_FD, POLLIN, 0};
    watches[WATCH_INPUT] = (struct pollfd){input, POLLOUT, 0};
    for (size_t i = 0; i < TASK_OUTPUTS; i++) {
        int output = outflow_wants_to_read(&task->outputs[i]) ? task->outputs[i].fd : -1;
        watches[WATCH_OUTPUTS + i] = (struct pollfd){output, POLLIN, 0};
    }
    return TEMP_FAILURE_RETRY(poll(watches, WATCH_COUNT, -1)) >= 0 || error_from_errno(err, "poll");
}

static bool obey_frames(struct supervisor *supervisor, struct error *err)
{
    if (!channel_fill(&supervisor->channel, err)) {
        return false;
    }
    struct frame frame;
    while (channel_next(&supervisor->channel, &frame, err)) {
        if (frame.type == 0) {
            return true;
        }
        if (!supervisor_obey(supervisor, &frame, err)) {
            return false;
        }
    }
    return false;
}

static bool take_turn(struct supervisor *supervisor, int children_fd, struct error *err)
{
    struct pollfd watches[WATCH_COUNT];
    if (!await_events(supervisor, children_fd, watches, err)) {
        return false;
    }
    for (size_t i = 0; i < TASK_OUTPUTS; i++) {
        struct outflow *output = &supervisor->task.outputs[i];
        if (watches[WATCH_OUTPUTS + i].revents & POLLIN) {
            outflow_pump(output, &supervisor->channel);
        } else if (watches[WATCH_OUTPUTS + i].revents) {
            /* The task's last frame ends its streams, so this is not worth waking the worker. */
            fd_close(&output->fd);
        }
    }
    if (watches[WATCH_QUESTIONS].revents & POLLIN) {
        oracle_answer();
    }
    struct signalfd_siginfo signal;
    if (watches[WATCH_CHILDREN].revents && read(children_fd, &signal, sizeof signal) > 0) {
        supervisor_reap(supervisor);
    }
    if ((watches[WATCH_CHANNEL].revents & ~POLLOUT) && !obey_frames(supervisor, err)) {
        return false;
    }
    inflow_pump(&supervisor->task.input, &supervisor->channel);
    return supervisor_conclude(supervisor, err) && channel_flush(&supervisor->channel, err);
}

static void report_failure(struct channel *channel, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer payload = {0};
    failure_encode(err, &payload);
    channel_send(channel, FRAME_BROKEN, 0, buffer_bytes(&payload), buffer_size(&payload));
    channel_flush(channel, err);
}

int main(void)
{
    /* Anywhere else, killing "every other process" would not end with a job's. */
    if (getpid() != 1) {
        fputs("mayfly-init is the first process of a sandbox, and only mayfly starts it\n", stderr);
        return 2;
    }
    struct error err;
    struct supervisor supervisor = {.channel.fd = INHERITED_SOCKET_FD};
    struct work_cgroup cgroup = adopt_cgroup();
    int children_fd = shield_self(&err);
    bool alive =
        children_fd >= 0 && supervisor_init(&supervisor, INHERITED_SOCKET_FD, cgroup, &err);
    while (alive) {
        alive = take_turn(&supervisor, children_fd, &err);
    }
    if (err.errnum == EPIPE) {
        return EXIT_SUCCESS;
    }
    report_failure(&supervisor.channel, &err);
    return EXIT_FAILURE;
}
