#include "sandbox/launcher/host.h"

#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/array.h"
#include "lib/base/units.h"
#include "sandbox/launcher/gvisor/gvisor.h"
#include "sandbox/launcher/microvm/microvm.h"
#include "sandbox/launcher/namespace.h"

static const struct driver *const drivers[RUNTIME_COUNT] = {
    [RUNTIME_NAMESPACE] = &namespace_driver,
    [RUNTIME_GVISOR] = &gvisor_driver,
    [RUNTIME_MICROVM] = &microvm_driver,
};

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

static bool reserve_descriptors(struct error *err)
{
    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        if (open("/dev/null", O_RDONLY | O_CLOEXEC) < 0) {
            return error_from_errno(err, "open /dev/null");
        }
    }
    return true;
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
    if (close_range(INHERITED_SOCKET_FD + 1, ~0U, 0) < 0 || setgroups(0, NULL) < 0 ||
        setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0 || setpriority(PRIO_PROCESS, 0, 0) < 0) {
        return error_from_errno(err, "shed the worker's descriptors, groups and priority");
    }
    return reserve_descriptors(err) && set_resource_limits(err);
}

bool host_prepare(struct host *host, struct error *err)
{
    if (!start_afresh(err) || !filter_compile(&host->filter, FILTER_FOR_JOB, err) ||
        !filter_compile(&host->lane_filter, FILTER_FOR_LANES, err)) {
        return false;
    }
    host->locks_fd = slot_open_locks(err);
    return host->locks_fd >= 0 && hierarchy_open(&host->hierarchy, getppid(), err);
}

const struct driver *host_driver(const struct host *host, uint32_t runtime)
{
    uint32_t runtimes = host->settings.runtimes | RUNTIME_BIT(RUNTIME_NAMESPACE);
    return runtime < RUNTIME_COUNT && (runtimes & RUNTIME_BIT(runtime)) ? drivers[runtime] : NULL;
}

bool host_furnish(const struct host *host, int programs_fd, struct error *err)
{
    for (uint32_t runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
        const struct driver *driver = host_driver(host, runtime);
        if (driver && driver->furnish && !driver->furnish(&host->settings, programs_fd, err)) {
            return false;
        }
    }
    return true;
}
