#include "sandbox/init/shepherd.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "lib/base/cleanup.h"
#include "sandbox/init/child.h"
#include "sandbox/init/descendants.h"

#define STILL_RUNS (-1)

sigset_t shepherd_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SHEPHERD_TERMINATE);
    sigaddset(&signals, SHEPHERD_KILL);
    return signals;
}

/* This reaches just the flock's user, and at one stroke: no fork can outrun it. */
static void signal_flock(int signal)
{
    kill(-1, signal);
}

/* Returns whether any child is left. Sets *status if the command was among the dead. */
static bool reap(pid_t command, int *status)
{
    int found;
    pid_t pid;
    while ((pid = waitpid(-1, &found, WNOHANG | __WALL)) > 0) {
        if (pid == command && !WIFSTOPPED(found)) {
            *status = found;
        }
    }
    return pid == 0;
}

static _Noreturn void end_as(int status)
{
    if (WIFSIGNALED(status)) {
        sigset_t fatal;
        sigemptyset(&fatal);
        sigaddset(&fatal, WTERMSIG(status));
        sigprocmask(SIG_UNBLOCK, &fatal, NULL);
        kill(getpid(), WTERMSIG(status));
    }
    _exit(WEXITSTATUS(status));
}

/* Init kills the command's group right after its order, so that death can be noticed first. */
static bool is_kill_pending(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 && sigismember(&pending, SHEPHERD_KILL) == 1;
}

/* Whoever slips past a signal does so by a parent's death, which is the cue for the next. */
static _Noreturn void herd(pid_t command, void (*signal_all)(int signal), bool spares_the_rest)
{
    sigset_t signals = shepherd_signals();
    int status = STILL_RUNS;
    bool is_killing = false;
    for (;;) {
        int signal = sigwaitinfo(&signals, NULL);
        bool has_children = reap(command, &status);
        bool has_ended = status != STILL_RUNS;
        is_killing = is_killing || signal == SHEPHERD_KILL ||
                     (has_ended && (!spares_the_rest || is_kill_pending()));
        if (is_killing || signal == SHEPHERD_TERMINATE) {
            signal_all(is_killing ? SIGKILL : SIGTERM);
        }
        if (has_ended && !(is_killing && has_children)) {
            end_as(status);
        }
    }
}

bool shepherd_fork(uid_t flock, uid_t own, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        return error_from_errno(err, "become a shepherd");
    }
    AUTO_CLOSE int reader = ends[0];
    AUTO_CLOSE int writer = ends[1];
    pid_t command = fork();
    if (command <= 0) {
        return (command == 0 && setresuid(flock, 0, 0) == 0) ||
               error_from_errno(err, "start a lane");
    }
    /* The pipe closes once the child is one of the flock, and so within reach. */
    fd_close(&writer);
    /* The effective user signals the flock, which can signal no real or saved user but its own. */
    if (read(reader, &(char){0}, 1) < 0 || setresuid(own, flock, own) < 0 ||
        prctl(PR_SET_DUMPABLE, 0) < 0 || close_range(0, LAST_FD, 0) < 0) {
        return error_from_errno(err, "become a shepherd");
    }
    herd(command, signal_flock, false);
}

bool shepherd_fork_tree(struct error *err)
{
    bool adopts = prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
    pid_t command = adopts || descendants_brand() ? fork() : -1;
    if (command <= 0) {
        return command == 0 || error_from_errno(err, "start a command");
    }
    /* It keeps the outputs, so that a terminal is not hung up while its command has it closed. */
    close(STDIN_FILENO);
    close_range(STDERR_FILENO + 1, LAST_FD, 0);
    herd(command, adopts ? descendants_signal : descendants_signal_branded, true);
}
