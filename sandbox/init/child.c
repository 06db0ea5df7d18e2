#include "sandbox/init/child.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "lib/base/cleanup.h"
#include "sandbox/init/pipes.h"
#include "sandbox/init/privilege.h"
#include "sandbox/init/shepherd.h"

static bool connect_control(struct child *ours, struct child *theirs, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return error_from_errno(err, "make a socket pair");
    }
    ours->control = ends[0];
    theirs->control = ends[1];
    return true;
}

static int open_peer(int master)
{
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    int peer = ioctl(master, TIOCGPTPEER, flags);
    unsigned number;
    /* gVisor has only the older way. */
    if (peer < 0 && errno == ENOTTY && ioctl(master, TIOCGPTN, &number) == 0) {
        char path[32];
        snprintf(path, sizeof path, "/dev/pts/%u", number);
        peer = open(path, flags);
    }
    return peer;
}

static bool connect_terminal(struct child *ours, struct child *theirs, int master,
                             struct error *err)
{
    ours->input = fcntl(master, F_DUPFD_CLOEXEC, 0);
    ours->output = fcntl(master, F_DUPFD_CLOEXEC, 0);
    theirs->input = open_peer(master);
    theirs->output = fcntl(theirs->input, F_DUPFD_CLOEXEC, 0);
    theirs->errors = fcntl(theirs->input, F_DUPFD_CLOEXEC, 0);
    return (ours->input >= 0 && ours->output >= 0 && theirs->output >= 0 && theirs->errors >= 0) ||
           error_from_errno(err, "open a terminal");
}

static bool connect_pipes(struct child *ours, struct child *theirs, struct error *err)
{
    if (!pipe_for_input(&theirs->input, &ours->input, err) ||
        !pipe_for_output(&ours->output, &theirs->output, err) ||
        !pipe_for_output(&ours->errors, &theirs->errors, err)) {
        return false;
    }
    if (fcntl(ours->input, F_SETFL, O_NONBLOCK) < 0 ||
        fcntl(ours->output, F_SETFL, O_NONBLOCK) < 0 ||
        fcntl(ours->errors, F_SETFL, O_NONBLOCK) < 0) {
        return error_from_errno(err, "make a pipe non-blocking");
    }
    return true;
}

/* Init has descriptors 0 to 3 open, so none of `ends` is overwritten. Its channel, 3, is. */
static _Noreturn void live(const struct child *ends, child_main *run, const void *context)
{
    if (dup2(ends->input, STDIN_FILENO) < 0 || dup2(ends->output, STDOUT_FILENO) < 0 ||
        dup2(ends->errors, STDERR_FILENO) < 0 ||
        dup3(ends->control, CHILD_CONTROL_FD, O_CLOEXEC) < 0) {
        _exit(EXIT_FAILURE);
    }
    sigset_t blocked = shepherd_signals();
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    struct error err;
    /* Init has it only to write the oracle's answers. */
    if (privilege_drop_capability(CAP_SYS_PTRACE, &err) && run(context, &err)) {
        _exit(EXIT_SUCCESS);
    }
    send(CHILD_CONTROL_FD, &err, sizeof err, MSG_NOSIGNAL);
    _exit(EXIT_FAILURE);
}

bool child_start_on_terminal(struct child *child, int master, child_main *run, const void *context,
                             struct error *err)
{
    CLEANUP(child_clear) struct child ours = CHILD_NONE;
    CLEANUP(child_clear) struct child theirs = CHILD_NONE;
    if (!connect_control(&ours, &theirs, err) ||
        !(master < 0 ? connect_pipes(&ours, &theirs, err)
                     : connect_terminal(&ours, &theirs, master, err))) {
        return false;
    }
    ours.pid = fork();
    if (ours.pid < 0) {
        return error_from_errno(err, "fork");
    }
    if (ours.pid == 0) {
        live(&theirs, run, context);
    }
    *child = ours;
    ours = CHILD_NONE;
    return true;
}

bool child_start(struct child *child, child_main *run, const void *context, struct error *err)
{
    return child_start_on_terminal(child, -1, run, context, err);
}

void child_clear(struct child *child)
{
    fd_close(&child->input);
    fd_close(&child->output);
    fd_close(&child->errors);
    fd_close(&child->control);
    child->pid = 0;
}

bool child_failed(const struct child *child, struct error *failure)
{
    return recv(child->control, failure, sizeof *failure, MSG_DONTWAIT) == sizeof *failure;
}
