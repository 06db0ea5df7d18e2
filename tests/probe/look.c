#include <fcntl.h>
#include <ftw.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/base/units.h"
#include "tests/probe/probe.h"

/* Given backwards, or the probe would find it in its own command line. */
static char wanted[256];

static void report(const char *name, long result)
{
    printf("%s %s\n", name, result < 0 ? strerrorname_np(errno) : "done");
}

static size_t read_start(const char *path, char *text, size_t room)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    size_t size = 0;
    ssize_t count;
    while (size < room && (count = read(fd, text + size, room - size)) > 0) {
        size += (size_t)count;
    }
    return size;
}

static int look_at_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)place;
    static char text[MIB];
    ssize_t size = 0;
    if (type == FTW_SL) {
        size = readlink(path, text, sizeof text);
    } else if (type == FTW_F && S_ISREG(status->st_mode) && !strstr(path, "/pagemap")) {
        size = (ssize_t)read_start(path, text, sizeof text);
    }
    if (strstr(path, wanted) || (size > 0 && memmem(text, (size_t)size, wanted, strlen(wanted)))) {
        puts(path);
    }
    return 0;
}

void look_for_word(char **words)
{
    size_t length = strnlen(words[0], sizeof wanted - 1);
    for (size_t i = 0; i < length; i++) {
        wanted[i] = words[0][length - 1 - i];
    }
    require(nftw("/", look_at_entry, 64, FTW_PHYS) == 0, "walk /");
}

void look_at_descriptors(char **words)
{
    (void)words;
    for (int fd = 0; fd < getdtablesize(); fd++) {
        if (fcntl(fd, F_GETFD) >= 0) {
            printf("%d\n", fd);
        }
    }
}

void look_at_machine(char **words)
{
    (void)words;
    cpu_set_t cores;
    struct sysinfo machine;
    require(sched_getaffinity(0, sizeof cores, &cores) == 0, "sched_getaffinity");
    require(sysinfo(&machine) == 0, "sysinfo");
    printf("affinity %d\nsysconf %ld\nmemory %lu\n", CPU_COUNT(&cores),
           sysconf(_SC_NPROCESSORS_ONLN), machine.totalram * machine.mem_unit);
    require(sched_setaffinity(0, sizeof cores, &cores) == 0, "sched_setaffinity");
}

#define CALL(name, ...)    \
    {                      \
#name, SYS_##name, \
        {                  \
            __VA_ARGS__    \
        }                  \
    }
#define CALL_WITH(name, what, ...)   \
    {                                \
#name ":" #what, SYS_##name, \
        {                            \
            __VA_ARGS__              \
        }                            \
    }

/* The arguments make no sense, so a call that got through would do nothing, and fail otherwise. */
static const struct {
    const char *name;
    long number, arguments[3];
} calls[] = {
    CALL(mount, 0),
    CALL(umount2, 0),
    CALL(pivot_root, 0),
    CALL(fsopen, 0),
    CALL(open_tree, -1),
    CALL(move_mount, -1),
    CALL(mount_setattr, -1),
    CALL(setns, -1),
    CALL(clone3, 0),
    CALL(bpf, -1),
    CALL(keyctl, -1),
    CALL(add_key, 0),
    CALL(perf_event_open, 0),
    CALL(userfaultfd, -1),
    CALL(io_uring_setup, 0),
    CALL(open_by_handle_at, -1),
    CALL(fanotify_init, -1),
    CALL(finit_module, -1),
    CALL(kexec_load, 0, -1, 0),
    CALL(reboot, 0),
    CALL(swapon, 0),
    CALL(syslog, -1),
    CALL(clock_settime, -1),
    CALL(sethostname, 0, -1),
    CALL(pidfd_getfd, -1),
    CALL(vmsplice, -1),
    CALL(syncfs, -1),
    CALL_WITH(unshare, user, CLONE_NEWUSER | 1),
    CALL_WITH(unshare, net, CLONE_NEWNET | 1),
    CALL_WITH(unshare, lane, CLONE_NEWNS | CLONE_NEWIPC),
    CALL_WITH(clone, user, CLONE_NEWUSER | CLONE_FS),
    CALL_WITH(personality, exec, READ_IMPLIES_EXEC),
    CALL_WITH(socket, vsock, AF_VSOCK, -1),
    CALL_WITH(socket, alg, AF_ALG, -1),
    CALL_WITH(socket, packet, AF_PACKET, -1),
    CALL_WITH(socket, netfilter, AF_NETLINK, -1, NETLINK_NETFILTER),
    CALL_WITH(socket, audit, AF_NETLINK, -1, NETLINK_AUDIT),
    CALL_WITH(socket, raw, AF_INET, SOCK_RAW, IPPROTO_ICMP),
    CALL_WITH(socket, inet, AF_INET, -1),
    CALL_WITH(ioctl, type, -1, TIOCSTI),
    CALL_WITH(ioctl, type_high, -1, TIOCSTI | 1L << 32),
    CALL_WITH(ioctl, size, -1, TIOCGWINSZ),
    CALL_WITH(setpriority, higher, PRIO_PROCESS, 0, -1),
    CALL_WITH(sched_getaffinity, nobody, 99999, 128),
    CALL_WITH(sched_getaffinity, no_room, 0, 0),
    CALL_WITH(sched_getaffinity, nowhere, 0, 128),
    CALL_WITH(sysinfo, nowhere, 0),
};

void try_system_calls(char **words)
{
    (void)words;
    for (size_t i = 0; i < ARRAY_LENGTH(calls); i++) {
        const long *arguments = calls[i].arguments;
        report(calls[i].name,
               syscall(calls[i].number, arguments[0], arguments[1], arguments[2], 0L, 0L, 0L));
    }
}

void try_init(char **words)
{
    (void)words;
    char text[64] = "";
    read_start("/proc/1/cmdline", text, sizeof text - 1);
    require(strcmp(text, "mayfly-init") == 0, "PID 1 is not a sandbox's");
    for (int signal = 1; signal < NSIG; signal++) {
        kill(1, signal);
    }
    report("trace", ptrace(PTRACE_SEIZE, 1, 0, 0));
    report("descriptors", readlink("/proc/1/fd/3", text, sizeof text));
    report("memory", open("/proc/1/mem", O_RDONLY | O_CLOEXEC));
    report("limits", prlimit(1, RLIMIT_NOFILE, NULL, &(struct rlimit){0}));
}

void try_port(char **words)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)number(words[0])),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    report("connect", connect(fd, (struct sockaddr *)&address, sizeof address));
}

void try_lock(char **words)
{
    AUTO_CLOSE int fd = open(words[0], O_RDONLY | O_CLOEXEC);
    report("lock", flock(fd, LOCK_EX | LOCK_NB));
    sleep((unsigned)number(words[1]));
}
