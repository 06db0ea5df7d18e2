#include "sandbox/init/oracle.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/wire/keeper.h"

#define CORES_MAX 1024

/* The number after `lead`. The keeper writes these files, and a job cannot replace them. */
static long read_figure(const char *path, const char *lead)
{
    char text[64] = "";
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return read(fd, text, sizeof text - 1) > 0 ? strtol(text + strlen(lead), NULL, 10) : 0;
}

/* These return what the call is to: a count, or a negative errno. */
static long deliver(const struct seccomp_notif *question, uint64_t address, void *data, size_t size)
{
    struct iovec ours = {data, size};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process */
    struct iovec theirs = {(void *)address, size};
    ssize_t count = process_vm_writev((pid_t)question->pid, &ours, 1, &theirs, 1, 0);
    return count < 0 ? -errno : (size_t)count < size ? -EFAULT : 0;
}

static long tell_cores(const struct seccomp_notif *question)
{
    long last = read_figure("/sys/devices/system/cpu/online", "0-");
    size_t cores = (size_t)MIN(last + 1, CORES_MAX);
    size_t size = (cores + 63) / 64 * 8;
    uint32_t room = (uint32_t)question->data.args[1];
    if (room < size || room % 8 != 0) {
        return -EINVAL;
    }
    if (getpgid((pid_t)question->data.args[0]) < 0) {
        return -ESRCH;
    }
    uint64_t mask[CORES_MAX / 64] = {0};
    for (size_t core = 0; core < cores; core++) {
        mask[core / 64] |= UINT64_C(1) << core % 64;
    }
    return deliver(question, question->data.args[2], mask, size) ?: (long)size;
}

static long tell_memory(const struct seccomp_notif *question)
{
    struct sysinfo machine;
    /* Its padding too, which would carry a piece of init's stack. */
    memset(&machine, 0, sizeof machine);
    machine.uptime = clock_boot_ms() / SECOND_MS;
    machine.totalram = (unsigned long)(read_figure("/proc/meminfo", "MemTotal:") * KIB);
    machine.freeram = machine.totalram;
    machine.procs = 1;
    machine.mem_unit = 1;
    return deliver(question, question->data.args[0], &machine, sizeof machine);
}

void oracle_answer(void)
{
    struct seccomp_notif question = {0};
    /* Either ioctl fails only if the caller has been killed or interrupted. */
    if (ioctl(INHERITED_QUESTIONS_FD, SECCOMP_IOCTL_NOTIF_RECV, &question) < 0) {
        return;
    }
    long result = question.data.nr == SYS_sysinfo ? tell_memory(&question) : tell_cores(&question);
    struct seccomp_notif_resp answer = {.id = question.id};
    if (result == -EPERM) {
        /* The host forbids all tracing. The kernel's own answer is better than none. */
        answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    } else if (result < 0) {
        answer.error = (int32_t)result;
    } else {
        answer.val = result;
    }
    ioctl(INHERITED_QUESTIONS_FD, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}
