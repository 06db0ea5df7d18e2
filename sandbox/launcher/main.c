/*
 * mayfly-launcher DATA_DIR PROGRAM_DIR: the one part of a worker that stays root. It holds no
 * credentials, reads nothing of a tenant's, and does one thing on request: it forks a keeper.
 *
 * It starts with the worker's socket as descriptor 3, and stops when that closes.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "lib/base/cleanup.h"
#include "lib/wire/packet.h"
#include "sandbox/launcher/cgroup.h"
#include "sandbox/launcher/home.h"
#include "sandbox/launcher/keeper.h"

static bool prepare(struct host *host, const char *data_dir, const char *program_dir,
                    struct error *err)
{
    if (!packet_receive(INHERITED_SOCKET_FD, &host->settings, sizeof host->settings, NULL, err) ||
        !host_prepare(host, err) || !home_enter(host, data_dir, program_dir, err)) {
        return false;
    }
    /* Keepers are reaped by the kernel, and wait() returns when the last is gone. */
    signal(SIGCHLD, SIG_IGN);
    cgroup_sweep(&host->hierarchy, host->locks_fd);
    return true;
}

static _Noreturn void become_keeper(const struct host *host, int socket, int lifeline_end)
{
    signal(SIGCHLD, SIG_DFL);
    /* Both of the launcher's sockets must close when it dies, and number 3 must stay taken. */
    close(lifeline_end);
    if (dup3(INHERITED_SOCKET_FD + 1, INHERITED_SOCKET_FD, O_CLOEXEC) < 0) {
        _exit(EXIT_FAILURE);
    }
    keeper_serve(host, socket);
    _exit(EXIT_SUCCESS);
}

static void serve(const struct host *host, int lifeline_end)
{
    for (;;) {
        struct launcher_request request;
        struct error err;
        AUTO_CLOSE int socket = -1;
        if (!packet_receive(INHERITED_SOCKET_FD, &request, sizeof request, &socket, &err) ||
            request.version != LAUNCHER_VERSION || socket < 0) {
            return;
        }
        pid_t pid = fork();
        if (pid == 0) {
            become_keeper(host, socket, lifeline_end);
        }
        if (pid < 0) {
            struct keeper_reply refusal = {.type = KEEPER_FAILED};
            error_record_errno(&refusal.failure, "fork a keeper");
            packet_send(socket, &refusal, sizeof refusal, -1, &err);
        }
    }
}

int main(int argc, char **argv)
{
    if (argc != 3 || fcntl(INHERITED_SOCKET_FD, F_SETFD, FD_CLOEXEC) < 0) {
        fputs("mayfly-launcher makes a worker's sandboxes, and only mayfly starts it\n", stderr);
        return 2;
    }
    struct host host = {.locks_fd = -1};
    struct launcher_greeting greeting = {.version = LAUNCHER_VERSION};
    int lifeline_end = -1;
    bool ready = prepare(&host, argv[1], argv[2], &greeting.failure) &&
                 packet_pair(&host.lifeline, &lifeline_end, &greeting.failure);
    if (ready) {
        greeting.cgroup_version = host.hierarchy.version;
        greeting.cpu_millis = host.hierarchy.cpu_millis;
        greeting.memory_bytes = host.hierarchy.memory_bytes;
    }
    struct error err;
    if (packet_send(INHERITED_SOCKET_FD, &greeting, sizeof greeting, -1, &err) && ready) {
        serve(&host, lifeline_end);
        close(lifeline_end);
        wait(NULL);
        cgroup_sweep(&host.hierarchy, host.locks_fd);
    }
    hierarchy_close(&host.hierarchy);
    return ready ? EXIT_SUCCESS : EXIT_FAILURE;
}
