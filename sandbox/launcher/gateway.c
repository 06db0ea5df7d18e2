#include "sandbox/launcher/gateway.h"

#include <fcntl.h>
#include <linux/netlink.h>

#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/net/gateway.h"
#include "lib/wire/message.h"
#include "lib/wire/packet.h"
#include "sandbox/launcher/file.h"
#include "sandbox/launcher/home.h"
#include "sandbox/launcher/link.h"

#define EMPTY_ROOT "nothing"

/* It can open no file, bind no port and fork nothing. */
static const char *const syscalls[] = {
    "execveat",    "arch_prctl", "brk",       "mprotect",  "exit_group",    "clock_gettime",
    "mmap",        "munmap",     "getrandom", "read",      "writev",        "lseek",
    "close",       "poll",       "ppoll",     "epoll_ctl", "epoll_create1", "epoll_wait",
    "epoll_pwait", "connect",    "accept4",   "shutdown",  "getsockopt",    "setsockopt",
    "sendto",      "sendmsg",    "recvfrom",  "recvmsg",   "socketpair",    "restart_syscall",
};

/* Returns 0, or a negative errno as libseccomp does. */
static int add_rules(scmp_filter_ctx context)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < ARRAY_LENGTH(syscalls); i++) {
        result =
            seccomp_rule_add(context, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(syscalls[i]), 0);
    }
    const struct {
        int syscall;
        struct scmp_arg_cmp conditions[2];
    } rules[] = {
        {SCMP_SYS(socket), {SCMP_A0(SCMP_CMP_EQ, AF_INET), SCMP_A2(SCMP_CMP_EQ, 0)}},
        {SCMP_SYS(socket), {SCMP_A0(SCMP_CMP_EQ, AF_INET6), SCMP_A2(SCMP_CMP_EQ, 0)}},
        {SCMP_SYS(socket), {SCMP_A0(SCMP_CMP_EQ, AF_NETLINK), SCMP_A2(SCMP_CMP_EQ, NETLINK_ROUTE)}},
        {SCMP_SYS(ioctl), {SCMP_A0(SCMP_CMP_GE, GATEWAY_FD_LIMIT), SCMP_A1(SCMP_CMP_EQ, SIOCOUTQ)}},
    };
    for (size_t i = 0; result == 0 && i < ARRAY_LENGTH(rules); i++) {
        result = seccomp_rule_add_array(context, SCMP_ACT_ALLOW, rules[i].syscall, 2,
                                        rules[i].conditions);
    }
    return result;
}

bool gateway_prepare(struct gateway *gateway, const struct slot *slot, struct error *err)
{
    scmp_filter_ctx context = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    AUTO_CLOSE int fd = memfd_create("filter", MFD_CLOEXEC);
    errno = !context || fd < 0 ? ENOMEM : -(add_rules(context) ?: seccomp_export_bpf(context, fd));
    ssize_t size = errno ? -1 : pread(fd, gateway->filter.code, sizeof gateway->filter.code, 0);
    if (size < 0) {
        error_record_errno(err, "compile the gateway's seccomp filter");
    }
    seccomp_release(context);
    gateway->filter.length = (unsigned short)((size_t)size / sizeof gateway->filter.code[0]);
    return size >= 0 && folder_make(AT_FDCWD, EMPTY_ROOT, 0555, 0, err) &&
           link_prepare(slot->first_id, err);
}

/* What `make` opens stays in the namespace that it was made in. */
static bool make_in_sandbox(pid_t init, bool (*make)(int *fd, struct error *err), int *fd,
                            struct error *err)
{
    AUTO_CLOSE int home = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int sandbox = (int)syscall(SYS_pidfd_open, init, 0);
    if (home < 0 || sandbox < 0 || setns(sandbox, CLONE_NEWNET) < 0) {
        return error_from_errno(err, "enter the sandbox's network namespace");
    }
    bool is_made = make(fd, err);
    return (setns(home, CLONE_NEWNET) == 0 ||
            error_from_errno(err, "leave the sandbox's network namespace")) &&
           is_made;
}

/* As in spawn.c, none that is still needed is overwritten: see host_prepare(). */
static bool hand_over_descriptors(const int *fds, struct error *err)
{
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = 0; fd < GATEWAY_FD_LIMIT; fd++) {
        if (dup2(fd <= STDERR_FILENO ? null : fds[fd], fd) < 0) {
            return error_from_errno(err, "give the gateway its descriptors");
        }
    }
    return true;
}

/* Its id is not the sandbox's root, which has every capability in the user namespace that it owns.
 */
static bool confine(const struct gateway *gateway, const struct slot *slot, struct error *err)
{
    uid_t id = slot->first_id + SANDBOX_ID_MAX;
    struct sock_fprog program = {gateway->filter.length,
                                 (struct sock_filter *)gateway->filter.code};
    return (chroot(EMPTY_ROOT) == 0 && chdir("/") == 0 && setresgid(id, id, id) == 0 &&
            setresuid(id, id, id) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
            syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0) ||
           error_from_errno(err, "confine the gateway");
}

/* Returns only if it fails. The cgroup comes first, so that the listener's memory is the job's. */
static void become_gateway(const struct gateway *gateway, const struct blueprint *blueprint,
                           pid_t init, int worker_fd, int guest_fd, struct error *err)
{
    int fds[GATEWAY_FD_LIMIT] = {[GATEWAY_WORKER_FD] = worker_fd,
                                 [GATEWAY_TUN_FD] = gateway->tun_fd,
                                 [GATEWAY_JOB_FD] = guest_fd >= 0 ? guest_fd : gateway->tun_fd};
    AUTO_CLOSE int program = open(HOME_GATEWAY, O_PATH | O_CLOEXEC);
    if (!cgroup_join(blueprint->cgroup, LEAF_WORK, err) ||
        !make_in_sandbox(init, link_listen, &fds[GATEWAY_LISTENER_FD], err) ||
        !hand_over_descriptors(fds, err) || !confine(gateway, blueprint->slot, err)) {
        return;
    }
    char *const argv[] = {"mayfly-gateway", guest_fd >= 0 ? "guest" : NULL, NULL};
    execveat(program, "", argv, (char *[]){NULL}, AT_EMPTY_PATH);
    error_record_errno(err, "execute mayfly-gateway");
}

bool gateway_link(struct gateway *gateway, pid_t init, struct error *err)
{
    return gateway->tun_fd >= 0 || make_in_sandbox(init, link_make, &gateway->tun_fd, err);
}

bool gateway_spawn(struct gateway *gateway, const struct blueprint *blueprint, pid_t init,
                   int worker_fd, int guest_fd, struct error *err)
{
    AUTO_CLOSE int ours = -1;
    AUTO_CLOSE int theirs = -1;
    if (!gateway_link(gateway, init, err) || !packet_pair(&ours, &theirs, err)) {
        return false;
    }
    pid_t child = cgroup_fork(blueprint->cgroup, LEAF_WORK, 0);
    if (child < 0) {
        return error_from_errno(err, "start a sandbox's gateway");
    }
    struct error failure;
    if (child == 0) {
        become_gateway(gateway, blueprint, init, worker_fd, guest_fd, &failure);
        packet_send(theirs, &failure, sizeof failure, -1, err);
        _exit(EXIT_FAILURE);
    }
    gateway->pid = child;
    fd_close(&theirs);
    /* Its exec hangs up. */
    if (packet_receive(ours, &failure, sizeof failure, NULL, err)) {
        *err = failure;
        return false;
    }
    return err->errnum == EPIPE;
}

void gateway_stop(struct gateway *gateway)
{
    if (gateway->pid > 0) {
        kill(gateway->pid, SIGKILL);
        waitpid(gateway->pid, NULL, 0);
    }
    gateway->pid = 0;
}

void gateway_kill(struct gateway *gateway)
{
    gateway_stop(gateway);
    fd_close(&gateway->tun_fd);
}
