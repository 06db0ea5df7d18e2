/*
 * Every sandbox pays for the filter: the kernel compiles it, and runs it once for each call number.
 * So the calls that are allowed outright are found here by a short search of ranges of numbers, and
 * only the rest go on to a program from libseccomp, which tests one number at a time.
 */
#include "sandbox/launcher/filter.h"

#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/wire/keeper.h"
#include "sandbox/launcher/syscalls.h"

#define SYSCALL_LIMIT 1024

#define NAMESPACE_FLAGS                                                                           \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | \
     CLONE_NEWNET)

#define IS(index, value)             \
    {                                \
        index, SCMP_CMP_EQ, value, 0 \
    }
#define LACKS(index, bits)                 \
    {                                      \
        index, SCMP_CMP_MASKED_EQ, bits, 0 \
    }

static const struct rule {
    uint32_t action;
    int syscall;
    unsigned condition_count;
    struct scmp_arg_cmp conditions[2];
} rules[] = {
    {SCMP_ACT_ALLOW, SCMP_SYS(clone), 1, {LACKS(0, NAMESPACE_FLAGS)}},
    {SCMP_ACT_ALLOW, SCMP_SYS(unshare), 1, {LACKS(0, NAMESPACE_FLAGS | CLONE_NEWTIME)}},
    {SCMP_ACT_ALLOW, SCMP_SYS(socket), 1, {IS(0, AF_UNIX)}},
    {SCMP_ACT_ALLOW, SCMP_SYS(socket), 1, {IS(0, AF_INET)}},
    {SCMP_ACT_ALLOW, SCMP_SYS(socket), 1, {IS(0, AF_INET6)}},
    {SCMP_ACT_ALLOW, SCMP_SYS(socket), 2, {IS(0, AF_NETLINK), IS(2, NETLINK_ROUTE)}},
    {SCMP_ACT_ALLOW, SCMP_SYS(socketpair), 1, {IS(0, AF_UNIX)}},
    {SCMP_ACT_ALLOW, SCMP_SYS(personality), 1, {LACKS(0, ~(uint64_t)ADDR_NO_RANDOMIZE)}},
    {SCMP_ACT_ALLOW, SCMP_SYS(personality), 1, {IS(0, 0xffffffff)}},
    /* useradd, su and their kin carry on without auditing only if they get this answer. */
    {SCMP_ACT_ERRNO(EPROTONOSUPPORT),
     SCMP_SYS(socket),
     2,
     {IS(0, AF_NETLINK), IS(2, NETLINK_AUDIT)}},
    /* They would flush the host's disks. The job's own dies with it, so it is told they worked. */
    {.action = SCMP_ACT_ERRNO(0), .syscall = SCMP_SYS(sync)},
    {.action = SCMP_ACT_ERRNO(0), .syscall = SCMP_SYS(syncfs)},
    /* Every job is told of core 0, so those that pin their threads would all queue on it. */
    {.action = SCMP_ACT_ERRNO(0), .syscall = SCMP_SYS(sched_setaffinity)},
};

/* Init answers these with the job's limits: see oracle.h. With no init, they are allowed. */
static const int questions[] = {SCMP_SYS(sched_getaffinity), SCMP_SYS(sysinfo)};

/* Every child of init takes these back with a filter of its own: see sandbox/init/privilege.c. */
static const struct rule lane_rules[] = {
    {SCMP_ACT_ALLOW, SCMP_SYS(unshare), 1, {IS(0, CLONE_NEWNS | CLONE_NEWIPC)}},
    {.action = SCMP_ACT_ALLOW, .syscall = SCMP_SYS(mount)},
    {.action = SCMP_ACT_ALLOW, .syscall = SCMP_SYS(mount_setattr)},
};

/* Each part of gVisor takes these back with a filter of its own. */
static const char *const runsc_syscalls =
    "clone unshare setns mount umount2 pivot_root sched_setaffinity";
static const struct rule runsc_rule = {SCMP_ACT_ALLOW, SCMP_SYS(socket), 1, {IS(0, AF_PACKET)}};

/* They type into a terminal, and change the kernel code behind one. */
static const uint32_t refused_ioctls[] = {TIOCSTI, TIOCLINUX, TIOCSETD};

static void emit(struct filter *filter, uint16_t code, uint32_t value, size_t if_true,
                 size_t if_false)
{
    if (filter->length == FILTER_LENGTH_MAX || if_true > UINT8_MAX || if_false > UINT8_MAX) {
        abort();
    }
    filter->code[filter->length++] =
        (struct sock_filter){code, (uint8_t)if_true, (uint8_t)if_false, value};
}

/* The numbers at which calls turn from refused to allowed and back, in rising order. */
struct edges {
    size_t count;
    uint32_t numbers[SYSCALL_LIMIT];
};

static void allow_group(bool allowed[SYSCALL_LIMIT], const char *group)
{
    AUTO_FREE char *names = strdup(group);
    for (char *rest = names; rest;) {
        int number = seccomp_syscall_resolve_name(strsep(&rest, " "));
        if (number >= 0 && number < SYSCALL_LIMIT - 1) {
            allowed[number] = true;
        }
    }
}

static void find_edges(struct edges *edges, enum filter_use use)
{
    bool allowed[SYSCALL_LIMIT] = {false};
    for (const char *const *group = allowed_syscalls; *group; group++) {
        allow_group(allowed, *group);
    }
    if (use == FILTER_FOR_RUNSC) {
        allow_group(allowed, runsc_syscalls);
    }
    edges->count = 0;
    for (uint32_t number = 0; number < SYSCALL_LIMIT; number++) {
        if (allowed[number] != (number > 0 && allowed[number - 1])) {
            edges->numbers[edges->count++] = number;
        }
    }
}

/*
 * A binary search of the edges from `low` up to `high`, with one instruction for each. It ends by
 * jumping to exits[1] if an odd count of edges is at or below the call's number, else to exits[0].
 */
/* NOLINTNEXTLINE(misc-no-recursion): ten deep at most */
static void emit_search(struct filter *filter, const struct edges *edges, size_t low, size_t high,
                        const size_t exits[2])
{
    if (low == high) {
        return;
    }
    size_t middle = (low + high) / 2;
    size_t next = filter->length + 1U;
    emit(filter, BPF_JMP | BPF_JGE, edges->numbers[middle],
         middle + 1 < high ? middle - low : exits[(middle + 1) % 2] - next,
         low < middle ? 0 : exits[middle % 2] - next);
    emit_search(filter, edges, low, middle, exits);
    emit_search(filter, edges, middle + 1, high, exits);
}

/* Allows, refuses, or runs off its end. A jump's target is a count of instructions to skip. */
static void emit_shortcuts(struct filter *filter, enum filter_use use)
{
    struct edges edges;
    find_edges(&edges, use);
    size_t ioctl_count = ARRAY_LENGTH(refused_ioctls);
    size_t ioctl_length = 2 + ioctl_count + 2;

    emit(filter, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch), 0, 0);
    emit(filter, BPF_JMP | BPF_JEQ, seccomp_arch_native(), 0, 1 + edges.count + ioctl_length);
    emit(filter, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0, 0);
    size_t ioctl_test = filter->length + edges.count;
    size_t allow = ioctl_test + ioctl_length - 2;
    emit_search(filter, &edges, 0, edges.count, (size_t[]){ioctl_test, allow});

    /* The kernel heeds only the low half of a request, which comes first on little-endian. */
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the ioctl test reads the low half");
    emit(filter, BPF_JMP | BPF_JEQ, SYS_ioctl, 0, ioctl_length - 1);
    emit(filter, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1]), 0, 0);
    for (size_t i = 0; i < ioctl_count; i++) {
        emit(filter, BPF_JMP | BPF_JEQ, refused_ioctls[i], ioctl_count - i, 0);
    }
    emit(filter, BPF_RET, SECCOMP_RET_ALLOW, 0, 0);
    emit(filter, BPF_RET, SECCOMP_RET_ERRNO | EPERM, 0, 0);
}

/* These return 0, or a negative errno as libseccomp does. */
static int add_rules(scmp_filter_ctx context, const struct rule *first, size_t count)
{
    int result = 0;
    for (const struct rule *rule = first; result == 0 && rule < first + count; rule++) {
        result = seccomp_rule_add_array(context, rule->action, rule->syscall, rule->condition_count,
                                        rule->conditions);
    }
    return result;
}

static bool has_init(enum filter_use use)
{
    return use == FILTER_FOR_JOB || use == FILTER_FOR_LANES;
}

static int export_rules(int fd, enum filter_use use)
{
    /* ENOSYS is what makes a library fall back, from clone3 to clone for one. */
    scmp_filter_ctx context = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int result = context ? seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS)
                         : -ENOMEM;
    result = result ?: add_rules(context, rules, ARRAY_LENGTH(rules));
    uint32_t answer = has_init(use) ? SCMP_ACT_NOTIFY : SCMP_ACT_ALLOW;
    for (size_t i = 0; i < ARRAY_LENGTH(questions); i++) {
        result = result ?: seccomp_rule_add(context, answer, questions[i], 0);
    }
    result = result
                 ?: add_rules(context, lane_rules,
                              use == FILTER_FOR_LANES ? ARRAY_LENGTH(lane_rules) : 0);
    result = result ?: add_rules(context, &runsc_rule, use == FILTER_FOR_RUNSC);
    result = result ?: seccomp_export_bpf(context, fd);
    seccomp_release(context);
    return result;
}

bool filter_compile(struct filter *filter, enum filter_use use, struct error *err)
{
    filter->length = 0;
    filter->asks = has_init(use);
    emit_shortcuts(filter, use);
    AUTO_CLOSE int fd = memfd_create("filter", MFD_CLOEXEC);
    if (fd < 0 || (errno = -export_rules(fd, use)) != 0) {
        return error_from_errno(err, "compile the seccomp filter");
    }
    size_t room = (size_t)(FILTER_LENGTH_MAX - filter->length) * sizeof filter->code[0];
    ssize_t size = pread(fd, filter->code + filter->length, room, 0);
    if (size <= 0 || (size_t)size == room) {
        return error_set(err, ERROR_SYSTEM, "the seccomp filter does not fit");
    }
    filter->length += (unsigned short)((size_t)size / sizeof filter->code[0]);
    return true;
}

bool filter_load(const struct filter *filter, struct error *err)
{
    struct sock_fprog program = {filter->length, (struct sock_filter *)filter->code};
    if (!filter->asks) {
        return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0 ||
               error_from_errno(err, "load the seccomp filter");
    }
    unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    AUTO_CLOSE int listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
    if (listener < 0) {
        return error_from_errno(
            err, "load the seccomp filter%s",
            errno == EBUSY ? " (run mayfly where nothing intercepts system calls)" : "");
    }
    return dup2(listener, INHERITED_QUESTIONS_FD) >= 0 ||
           error_from_errno(err, "give init the filter's questions");
}
