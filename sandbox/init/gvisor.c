#include "sandbox/init/gvisor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/wire/gvisor.h"
#include "lib/wire/message.h"
#include "sandbox/init/privilege.h"

#define LINE_FD STDOUT_FILENO
#define CGROUPS "/dev/cgroups"
#define VIEWS "/dev/lanes"

/* Leaves the file that joins it at the next free descriptor, and no other way to it. */
static bool make_cgroup(int64_t processes, struct error *err)
{
    if (mkdir(CGROUPS, 0700) < 0 || mount("cgroup", CGROUPS, "cgroup", 0, "pids") < 0 ||
        mkdir(CGROUPS "/work", 0700) < 0 || open(CGROUPS "/work/cgroup.procs", O_WRONLY) < 0) {
        return error_from_errno(err, "make a cgroup in gVisor");
    }
    AUTO_CLOSE int most = open(CGROUPS "/work/pids.max", O_WRONLY | O_CLOEXEC);
    return (dprintf(most, "%" PRId64, processes) > 0 && umount2(CGROUPS, MNT_DETACH) == 0 &&
            rmdir(CGROUPS) == 0) ||
           error_from_errno(err, "limit processes in gVisor");
}

/* A job's /dev/shm is larger than its memory, which is what it is to run out of. */
static bool furnish(const struct gvisor_order *order, struct error *err)
{
    char options[64];
    int64_t bytes = order->is_live ? order->memory_bytes / LIVE_SHM_DIVISOR : INT64_MAX / 2;
    snprintf(options, sizeof options, "mode=1777,size=%" PRId64, bytes);
    /* runsc covers an empty /tmp with memory. */
    umount2("/tmp", MNT_DETACH);
    return (mount("tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, options) == 0 &&
            mkfifo(PROGRESS_PATH, 0) == 0 && chmod(PROGRESS_PATH, 0622) == 0) ||
           error_from_errno(err, "furnish /dev in gVisor");
}

/* It is one of the flock, so the shepherd kills it with them, and it takes any straggler along. */
static _Noreturn void hold_namespace(uid_t flock)
{
    signal(SIGCHLD, SIG_IGN);
    if (setresuid(flock, 0, 0) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0 &&
        close_range(0, LAST_FD, 0) == 0) {
        for (;;) {
            pause();
        }
    }
    _exit(EXIT_FAILURE);
}

static bool fence(const struct lane *lane, struct error *err)
{
    int ends[2];
    pid_t pid = unshare(CLONE_NEWPID) == 0 && pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid == 0) {
        hold_namespace(lane->id);
    }
    if (pid < 0) {
        return error_from_errno(err, "make a lane's pid namespace");
    }
    close(ends[1]);
    AUTO_CLOSE int settled = ends[0];
    return read(settled, &(char){0}, 1) == 0 || error_from_errno(err, "start a lane");
}

static bool mount_in(const char *view, const char *path, const char *type, struct error *err)
{
    char target[64];
    snprintf(target, sizeof target, "%s%s", view, path);
    return mount(path, target, type, type ? 0 : MS_BIND, NULL) == 0 ||
           error_from_errno(err, "mount a lane's %s", path);
}

/* An overlay with no upper layer is the only read-only view that gVisor can make. */
static bool enter(const struct lane *lane, struct error *err)
{
    char view[32];
    snprintf(view, sizeof view, VIEWS "/%u", lane->id);
    mkdir(VIEWS, 0700);
    mkdir(VIEWS "/empty", 0700);
    if (unshare(CLONE_NEWIPC) < 0 || mkdir(view, 0700) < 0 ||
        mount("overlay", view, "overlay", MS_RDONLY, "lowerdir=/:" VIEWS "/empty") < 0) {
        return error_from_errno(err, "make a lane's view");
    }
    static const char *const shared[] = {"/sys", "/dev", "/dev/pts", "/dev/shm"};
    for (size_t i = 0; i < ARRAY_LENGTH(shared); i++) {
        if (!mount_in(view, shared[i], NULL, err)) {
            return false;
        }
    }
    return mount_in(view, "/proc", "proc", err) &&
           (chroot(view) == 0 || error_from_errno(err, "enter a lane's view"));
}

/* With no openat2(), any link on the way counts as leading elsewhere. */
static bool is_in_template(const char *path, mode_t type)
{
    char real[PATH_MAX];
    struct stat status;
    return realpath(path, real) && strcmp(real, path) == 0 && stat(path, &status) == 0 &&
           (status.st_mode & S_IFMT) == type;
}

/*
 * gVisor has no mount namespaces, subreapers or hidepid to count on. So a lane is shut in a
 * read-only view of the root, and has a pid namespace.
 */
static const struct lane_walls walls = {fence, enter, is_in_template, NULL};

bool gvisor_settle(struct setting *setting, struct error *err)
{
    struct gvisor_order order;
    size_t got;
    if (!fd_read_full(LINE_FD, &order, sizeof order, &got, err)) {
        return false;
    }
    *setting = (struct setting){order.is_live, &walls};
    /* gVisor answers the questions about the machine, so none ever comes. */
    if (dup2(STDIN_FILENO, INHERITED_SOCKET_FD) < 0 || close(INHERITED_QUESTIONS_FD) < 0 ||
        eventfd(0, 0) < 0) {
        return error_from_errno(err, "arrange init's descriptors");
    }
    return make_cgroup(order.processes, err) && furnish(&order, err) &&
           (order.has_lanes || privilege_drop_capability(CAP_SYS_ADMIN, err)) &&
           fd_write_all(LINE_FD, "", 1, err);
}
