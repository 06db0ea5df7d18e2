/*
 * mayfly-guest: both ends of the line into a microVM.
 *
 * With no words it is the guest's first process. It forks a keeper, which makes the job's sandbox
 * there with the launcher's own code, and ferries that keeper's socket to the host.
 *
 * With words it is the first process of the sandbox that holds QEMU, which they start. It has the
 * socket to the host's keeper as descriptor 3, and gives QEMU the line under the same number.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "lib/base/cleanup.h"
#include "lib/wire/ferry.h"
#include "lib/wire/packet.h"
#include "sandbox/guest/boot.h"
#include "sandbox/launcher/keeper.h"

/* What goes to stderr, on either shore, is told by the host's keeper if the guest fails. */
static _Noreturn void fail(const struct error *err)
{
    if (err->errnum != EPIPE && err->errnum != ECONNRESET) {
        fprintf(stderr, "%s\n", err->message);
    }
    _exit(EXIT_FAILURE);
}

static _Noreturn void run_ferry(enum ferry_shore shore, int line, int socket)
{
    struct ferry ferry;
    struct error err;
    signal(SIGPIPE, SIG_IGN);
    ferry_init(&ferry, shore, line, socket);
    while (ferry_turn(&ferry, -1, &err)) {
    }
    fail(&err);
}

static _Noreturn void escort(char **argv)
{
    struct error err;
    int ends[2];
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (pid > 0) {
        close(ends[1]);
        run_ferry(FERRY_HOST, ends[0], INHERITED_SOCKET_FD);
    }
    if (pid == 0 && dup2(ends[1], INHERITED_SOCKET_FD) >= 0) {
        execv(argv[0], argv);
    }
    error_record_errno(&err, "run %s", argv[0]);
    fail(&err);
}

/* As the launcher starts, with its socket as descriptor 3. It needs no lifeline. */
static bool keep(struct error *err)
{
    static struct guest_order order;
    static struct host host = {.lifeline = -1, .is_guest = true};
    struct keeper_reply hello = {.type = KEEPER_BOOTED};
    host.scratch_device = boot_drive(true);
    if (!host_prepare(&host, err)) {
        return false;
    }
    /* Number 3 stays taken, since a sandbox's channel is to go there. */
    int socket = fcntl(INHERITED_SOCKET_FD, F_DUPFD_CLOEXEC, 0);
    if (!packet_send(socket, &hello, sizeof hello, -1, err) ||
        !packet_receive(socket, &order, sizeof order, NULL, err) || !boot_finish(&order, err)) {
        return false;
    }
    keeper_serve(&host, socket);
    return true;
}

static _Noreturn void boot(void)
{
    struct error err;
    int ours, theirs;
    int line = boot_start(&err);
    if (line < 0 || !packet_pair(&ours, &theirs, &err)) {
        fail(&err);
    }
    if (fork() != 0) {
        close(theirs);
        run_ferry(FERRY_GUEST, line, ours);
    }
    dup3(theirs, INHERITED_SOCKET_FD, O_CLOEXEC);
    if (!keep(&err)) {
        fail(&err);
    }
    _exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
    if (getpid() != 1) {
        fputs("mayfly-guest is a part of a microVM, and only mayfly starts it\n", stderr);
        return 2;
    }
    if (argc > 1) {
        escort(argv + 1);
    }
    boot();
}
