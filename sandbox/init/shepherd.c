#include "sandbox/init/shepherd.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "lib/base/cleanup.h"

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

static int await_command(pid_t command)
{
    sigset_t signals = shepherd_signals();
    for (;;) {
        int signal = sigwaitinfo(&signals, NULL);
        if (signal == SHEPHERD_TERMINATE || signal == SHEPHERD_KILL) {
            signal_flock(signal == SHEPHERD_KILL ? SIGKILL : SIGTERM);
        }
        int status;
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
            if (pid == command && !WIFSTOPPED(status)) {
                return status;
            }
        }
    }
}

static _Noreturn void herd(pid_t command)
{
    int status = await_command(command);
    signal_flock(SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0) {
    }
    if (WIFSIGNALED(status)) {
        sigset_t fatal;
        sigemptyset(&fatal);
        sigaddset(&fatal, WTERMSIG(status));
        sigprocmask(SIG_UNBLOCK, &fatal, NULL);
        kill(getpid(), WTERMSIG(status));
    }
    _exit(WEXITSTATUS(status));
}

bool shepherd_fork(uid_t flock, uid_t own, struct error *err)
{
    int ends[2];
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || pipe2(ends, O_CLOEXEC) < 0) {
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
        prctl(PR_SET_DUMPABLE, 0) < 0 || close_range(0, ~0U, 0) < 0) {
        return error_from_errno(err, "become a shepherd");
    }
    herd(command);
}
