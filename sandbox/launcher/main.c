/*
 * mayfly-launcher DATA_DIR PROGRAM_DIR: the one part of a worker that stays root. It holds no
 * credentials, reads nothing of a tenant's, and does one thing on request: it forks a keeper.
 *
 * It starts with the worker's socket as descriptor 3, and stops when that closes.
 */
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/base/units.h"
#include "lib/wire/packet.h"
#include "sandbox/launcher/cgroup.h"
#include "sandbox/launcher/home.h"
#include "sandbox/launcher/keeper.h"
#include "sandbox/launcher/slot.h"

/* Every sandbox inherits these, each cut down to the hard limit that the worker was given. */
static const struct {
    unsigned resource;
    struct rlimit limit;
} resource_limits[] = {
    {RLIMIT_CORE, {0, 0}},
    {RLIMIT_NOFILE, {65536, 65536}},
    {RLIMIT_STACK, {8 * MIB, RLIM_INFINITY}},
    /* Inputs are cached at init's expense, so a job must not be able to pin much of them. */
    {RLIMIT_MEMLOCK, {64 * KIB, 64 * KIB}},
    {RLIMIT_NICE, {0, 0}},
    {RLIMIT_RTPRIO, {0, 0}},
};

static bool set_resource_limits(struct error *err)
{
    for (size_t i = 0; i < ARRAY_LENGTH(resource_limits); i++) {
        struct rlimit wanted = resource_limits[i].limit;
        struct rlimit given;
        if (prlimit(0, resource_limits[i].resource, NULL, &given) < 0) {
            return error_from_errno(err, "read a resource limit");
        }
        wanted.rlim_max = MIN(wanted.rlim_max, given.rlim_max);
        wanted.rlim_cur = MIN(wanted.rlim_cur, given.rlim_max);
        if (prlimit(0, resource_limits[i].resource, &wanted, NULL) < 0) {
            return error_from_errno(err, "set a resource limit");
        }
    }
    return true;
}

/* Not with sigaction(), which refuses the two signals that glibc's posix_spawn() leaves ignored. */
static void reset_signals(void)
{
    static const uint64_t default_action[4] = {0};
    for (int number = 1; number < NSIG; number++) {
        syscall(SYS_rt_sigaction, number, default_action, NULL, sizeof(uint64_t));
    }
}

/* A service manager signals all our processes at once, but the worker may want to finish its jobs.
 */
static void outlast_signals(void)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGTERM, SIGPIPE};
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < ARRAY_LENGTH(signals); i++) {
        sigaddset(&blocked, signals[i]);
    }
    sigprocmask(SIG_SETMASK, &blocked, NULL);
}

/* Nothing of the worker's state may pass through us into a sandbox. */
static bool start_afresh(struct error *err)
{
    if (geteuid() != 0) {
        return error_set(err, ERROR_UNAUTHORIZED,
                         "making sandboxes needs root: start mayfly with sudo");
    }
    reset_signals();
    outlast_signals();
    umask(0);
    /* Keepers are reaped by the kernel, and wait() returns when the last is gone. */
    signal(SIGCHLD, SIG_IGN);
    if (close_range(INHERITED_SOCKET_FD + 1, ~0U, 0) < 0 || setgroups(0, NULL) < 0 ||
        setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0 || setpriority(PRIO_PROCESS, 0, 0) < 0) {
        return error_from_errno(err, "shed the worker's descriptors, groups and priority");
    }
    return keeper_reserve_descriptors(err) && set_resource_limits(err);
}

static bool prepare(struct host *host, const char *data_dir, const char *program_dir,
                    struct error *err)
{
    if (!start_afresh(err) || !filter_compile(&host->filter, false, err) ||
        !filter_compile(&host->lane_filter, true, err)) {
        return false;
    }
    host->locks_fd = slot_open_locks(err);
    if (host->locks_fd < 0 || !hierarchy_open(&host->hierarchy, getppid(), err) ||
        !home_enter(data_dir, program_dir, err)) {
        return false;
    }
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
