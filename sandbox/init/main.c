/*
 * mayfly-init: PID 1 of a sandbox. It runs what the worker asks for over its channel, and exits
 * when that closes, which takes every other process with it.
 *
 * It starts with the channel as descriptor 3, and the files that join the `work` cgroup after it.
 * In a hosted sandbox it is a lodger instead: see lodger.h.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include "lib/base/cleanup.h"
#include "lib/wire/keeper.h"
#include "sandbox/init/descendants.h"
#include "sandbox/init/gvisor.h"
#include "sandbox/init/oracle.h"
#include "sandbox/init/shepherd.h"
#include "sandbox/init/supervisor.h"

#define NOBODY_ID 65534
#define QUIET_MS 1000
#define SHARE_MIN ((size_t)4096)

enum watch {
    WATCH_CHANNEL,
    WATCH_CHILDREN,
    WATCH_QUESTIONS,
    WATCH_INTERPRETER,
    WATCH_TASKS, /* TASK_WATCHES for each */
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
    /* On Linux PID 1 is deaf to every signal from inside its sandbox as it is, but not in gVisor.
     */
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    signals = shepherd_signals();
    int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0) {
        error_record_errno(err, "watch for children");
    }
    return fd;
}

/* As poll() with no time limit. Most sandboxes that fall quiet stay so for long. */
static int await_any(struct supervisor *supervisor, struct pollfd *watches, size_t count)
{
    int ready = (int)TEMP_FAILURE_RETRY(poll(watches, count, QUIET_MS));
    if (ready == 0) {
        supervisor_trim(supervisor);
        ready = (int)TEMP_FAILURE_RETRY(poll(watches, count, -1));
    }
    return ready;
}

/* Returns what poll() found, to be freed, or NULL. Sets how many descriptors are ready. */
static struct pollfd *await_events(struct supervisor *supervisor, int children_fd, int *ready,
                                   struct error *err)
{
    size_t count = WATCH_TASKS;
    for (const struct task *task = supervisor->tasks; task; task = task->next) {
        count += TASK_WATCHES;
    }
    struct pollfd *watches = calloc(count, sizeof *watches);
    if (!watches) {
        abort();
    }
    short sending = buffer_size(&supervisor->channel.unsent) > 0 ? POLLOUT : 0;
    watches[WATCH_CHANNEL] = (struct pollfd){supervisor->channel.fd, POLLIN | sending, 0};
    watches[WATCH_CHILDREN] = (struct pollfd){children_fd, POLLIN, 0};
    watches[WATCH_QUESTIONS] = (struct pollfd){INHERITED_QUESTIONS_FD, POLLIN, 0};
    const struct task *blank = supervisor->blank;
    watches[WATCH_INTERPRETER] =
        (struct pollfd){blank && blank->awaited ? blank->child.control : -1, POLLIN, 0};
    struct pollfd *own = watches + WATCH_TASKS;
    for (const struct task *task = supervisor->tasks; task; task = task->next) {
        task_watch(task, &supervisor->channel, own);
        own += TASK_WATCHES;
    }
    *ready = await_any(supervisor, watches, count);
    if (*ready <= 0) {
        error_record_errno(err, "poll");
        free(watches);
        return NULL;
    }
    return watches;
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
    int ready;
    AUTO_FREE struct pollfd *watches = await_events(supervisor, children_fd, &ready, err);
    if (!watches) {
        return false;
    }
    size_t share = MAX(TURN_BYTES / (size_t)ready, SHARE_MIN);
    const struct pollfd *own = watches + WATCH_TASKS;
    for (struct task *task = supervisor->tasks; task; task = task->next) {
        task_pump(task, own, share, &supervisor->channel);
        own += TASK_WATCHES;
    }
    if (watches[WATCH_QUESTIONS].revents & POLLIN) {
        oracle_answer();
    }
    if (watches[WATCH_INTERPRETER].revents) {
        supervisor_greet_interpreter(supervisor);
    }
    struct signalfd_siginfo signal;
    if (watches[WATCH_CHILDREN].revents && read(children_fd, &signal, sizeof signal) > 0) {
        supervisor_reap(supervisor);
    }
    if ((watches[WATCH_CHANNEL].revents & ~POLLOUT) && !obey_frames(supervisor, err)) {
        return false;
    }
    return supervisor_advance(supervisor, err) && channel_flush(&supervisor->channel, err);
}

static void report_failure(struct channel *channel, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer payload = {0};
    failure_encode(err, &payload);
    channel_send(channel, FRAME_BROKEN, 0, buffer_bytes(&payload), buffer_size(&payload));
    channel_flush(channel, err);
}

/* Only a live sandbox lets its programs gain privileges. */
static struct setting setting_on_linux(void)
{
    return (struct setting){prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0, &linux_walls};
}

static int serve(struct work_cgroup cgroup, struct setting setting, struct lodger *lodger)
{
    struct error err;
    struct supervisor supervisor = {.channel.fd = INHERITED_SOCKET_FD};
    int children_fd = shield_self(&err);
    bool alive = children_fd >= 0 &&
                 supervisor_init(&supervisor, INHERITED_SOCKET_FD, cgroup, setting, &err);
    supervisor.lodger = lodger;
    if (alive && lodger) {
        lodger_greet(&supervisor.channel);
    }
    while (alive) {
        alive = take_turn(&supervisor, children_fd, &err);
    }
    if (err.errnum == EPIPE) {
        return EXIT_SUCCESS;
    }
    report_failure(&supervisor.channel, &err);
    return EXIT_FAILURE;
}

static int serve_as_lodger(rlim_t processes)
{
    struct error err;
    if (!lodger_move_in(&err)) {
        fprintf(stderr, "%s\n", err.message);
        return EXIT_FAILURE;
    }
    int status = serve((struct work_cgroup){.processes = MAX(processes, 1)}, setting_on_linux(),
                       &(struct lodger){0});
    descendants_signal(SIGKILL);
    return status;
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], INIT_HOSTED_OPTION) == 0) {
        return serve_as_lodger(strtoul(argv[2], NULL, 10));
    }
    if (getpid() != 1) {
        fputs("mayfly-init is the first process of a sandbox, and only mayfly starts it\n", stderr);
        return 2;
    }
    struct error err;
    struct setting setting = setting_on_linux();
    if (argc > 1 && strcmp(argv[1], "--gvisor") == 0 && !gvisor_settle(&setting, &err)) {
        fprintf(stderr, "%s\n", err.message);
        return EXIT_FAILURE;
    }
    return serve(adopt_cgroup(), setting, NULL);
}
