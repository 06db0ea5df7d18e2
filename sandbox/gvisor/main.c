/*
 * mayfly-gvisor: the first process of the sandbox that holds gVisor. It starts runsc, tells the
 * keeper at descriptor 3 when init is there, and exits when gVisor does. See lib/wire/gvisor.h.
 *
 * gVisor caps processes but does not count the forks that it refuses, so those are found in its
 * trace of system calls. A job can forge such a line, and be blamed for it.
 */
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/base/embed.h"
#include "lib/base/fd.h"
#include "lib/wire/gvisor.h"
#include "lib/wire/packet.h"
#include "sandbox/gvisor/cores.h"
#include "sandbox/launcher/link.h"

#define KEEPER_FD INHERITED_SOCKET_FD
#define TRACE_PATH GVISOR_BUNDLE "/trace"
#define REFUSAL " errno=11 "
#define PIPE_BYTES (64 * 1024)

EMBED_TEXT(bundle_config, "sandbox/gvisor/config.json");

struct tender {
    struct gvisor_order order;
    int init_line;
    int trace;
    bool has_seen_refusal;
};

static bool tell_keeper(struct keeper_reply reply, int fd, struct error *err)
{
    return packet_send(KEEPER_FD, &reply, sizeof reply, fd, err);
}

static bool write_bundle(struct tender *tender, struct error *err)
{
    AUTO_CLOSE int config = open(GVISOR_BUNDLE "/config.json", O_WRONLY | O_CREAT | O_EXCL, 0644);
    mkfifo(TRACE_PATH, 0600);
    tender->trace = open(TRACE_PATH, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    return config >= 0 && tender->trace >= 0
               ? fd_write_all(config, bundle_config, strlen(bundle_config), err)
               : error_from_errno(err, "make runsc's bundle");
}

/* runsc takes the link over, in a namespace apart from the one where the gateway listens. */
static bool make_link(struct error *err)
{
    AUTO_CLOSE int tun = -1;
    if (unshare(CLONE_NEWNET) < 0 || chdir("/dev") < 0) {
        return error_from_errno(err, "make a network namespace");
    }
    return link_make_for_runsc(&tun, err) &&
           tell_keeper((struct keeper_reply){.type = KEEPER_GATEWAY}, tun, err);
}

/* Returns only if it fails. With no overlay of gVisor's own, what a job writes is on the volume. */
static void become_runsc(const struct gvisor_order *order, int channel, int line, struct error *err)
{
    if (order->has_network && !make_link(err)) {
        return;
    }
    cores_narrow(order->cores);
    if (dup2(channel, STDIN_FILENO) >= 0 && dup2(line, STDOUT_FILENO) >= 0 &&
        close_range(KEEPER_FD, ~0U, 0) == 0) {
        execl(RUNSC_PROGRAM, "runsc", "--root=" GVISOR_BUNDLE "/state", "--ignore-cgroups",
              "--overlay2=none", order->has_network ? "--network=sandbox" : "--network=none",
              "--gso=false", "--debug-log=" TRACE_PATH, "--debug-command=boot",
              order->is_live ? "--strace=false" : "--strace",
              "--strace-syscalls=clone,clone3,fork,vfork", "run", "--detach",
              "--bundle=" GVISOR_BUNDLE, "mayfly", NULL);
    }
    error_record_errno(err, "run " RUNSC_PROGRAM);
}

static _Noreturn void fail(const struct error *err)
{
    if (err->errnum != EPIPE && err->errnum != ECONNRESET) {
        fprintf(stderr, "%s\n", err->message);
    }
    _exit(EXIT_FAILURE);
}

static bool start_runsc(struct tender *tender, struct error *err)
{
    AUTO_CLOSE int channel = -1;
    int ends[2];
    if (!packet_receive(KEEPER_FD, &tender->order, sizeof tender->order, &channel, err) ||
        !write_bundle(tender, err)) {
        return false;
    }
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 ? fork() : -1;
    if (pid < 0) {
        return error_from_errno(err, "start runsc");
    }
    if (pid == 0) {
        become_runsc(&tender->order, channel, ends[1], err);
        fail(err);
    }
    close(ends[1]);
    tender->init_line = ends[0];
    return fd_write_all(tender->init_line, &tender->order, sizeof tender->order, err);
}

/* Each line is written whole, and one read empties the pipe. */
static void read_trace(struct tender *tender)
{
    char lines[PIPE_BYTES];
    ssize_t size = read(tender->trace, lines, sizeof lines);
    tender->has_seen_refusal |= size > 0 && memmem(lines, (size_t)size, REFUSAL, strlen(REFUSAL));
}

/* No job has run yet. From here on this process needs no privilege. */
static bool announce(const struct tender *tender, struct error *err)
{
    int status;
    if (read(tender->init_line, &(char){0}, 1) != 1 || wait(&status) < 0 || status != 0) {
        return error_set(err, ERROR_SYSTEM, "gVisor did not start");
    }
    cores_widen_all();
    struct __user_cap_header_struct self = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return (syscall(SYS_capset, &self, none) == 0 || error_from_errno(err, "drop capabilities")) &&
           tell_keeper((struct keeper_reply){.type = KEEPER_READY}, -1, err);
}

static bool answer(const struct tender *tender, struct error *err)
{
    struct keeper_request request;
    struct keeper_reply reply = {KEEPER_MEASURED, .usage.refused_forks = tender->has_seen_refusal};
    return packet_receive(KEEPER_FD, &request, sizeof request, NULL, err) &&
           tell_keeper(reply, -1, err);
}

/* Reads the trace until init's line stirs, and meanwhile answers the keeper. */
static bool await_init(struct tender *tender, struct error *err)
{
    for (;;) {
        struct pollfd watches[] = {
            {tender->init_line, POLLIN, 0}, {KEEPER_FD, POLLIN, 0}, {tender->trace, POLLIN, 0}};
        if (TEMP_FAILURE_RETRY(poll(watches, ARRAY_LENGTH(watches), -1)) < 0) {
            return error_from_errno(err, "poll");
        }
        read_trace(tender);
        if (watches[0].revents) {
            return true;
        }
        if (watches[1].revents && !answer(tender, err)) {
            return false;
        }
    }
}

int main(void)
{
    if (getpid() != 1) {
        fputs("mayfly-gvisor is a part of a sandbox, and only mayfly starts it\n", stderr);
        return 2;
    }
    struct tender tender = {0};
    struct error err;
    if (!start_runsc(&tender, &err) || !await_init(&tender, &err) || !announce(&tender, &err) ||
        !await_init(&tender, &err)) {
        fail(&err);
    }
    return EXIT_SUCCESS;
}
