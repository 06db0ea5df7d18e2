#include "sandbox/launcher/gvisor/gvisor.h"

#include <linux/capability.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/wire/gvisor.h"
#include "lib/wire/packet.h"
#include "sandbox/launcher/gvisor/casing.h"
#include "sandbox/launcher/home.h"
#include "sandbox/launcher/namespace.h"

#define TENDER_PROGRAM "/mayfly-gvisor"
#define START_PATIENCE_MS MINUTE_MS

/* gVisor caps the job's processes itself. On the host, each takes it several threads. */
#define OWN_THREADS 512
#define THREADS_PER_PROCESS 16

/* To make namespaces and serve files. The part that runs the job gives up all of them. */
#define RUNSC_CAPABILITIES                                                                    \
    (CAPABILITY(CAP_CHOWN) | CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_DAC_READ_SEARCH) | \
     CAPABILITY(CAP_FOWNER) | CAPABILITY(CAP_FSETID) | CAPABILITY(CAP_KILL) |                 \
     CAPABILITY(CAP_SETGID) | CAPABILITY(CAP_SETUID) | CAPABILITY(CAP_SETPCAP) |              \
     CAPABILITY(CAP_SETFCAP) | CAPABILITY(CAP_NET_ADMIN) | CAPABILITY(CAP_NET_RAW) |          \
     CAPABILITY(CAP_SYS_ADMIN) | CAPABILITY(CAP_SYS_CHROOT) | CAPABILITY(CAP_SYS_NICE) |      \
     CAPABILITY(CAP_SYS_PTRACE))

struct gvisor {
    struct filter filter;
    int log_fd;
    int workers_end; /* of the channel, until init is there */
    int inits_end;   /* held, so that the worker learns of gVisor's end from us, with its cause */
    bool owes_usage;
};

static bool furnish(const struct launcher_settings *settings, int programs_fd, struct error *err)
{
    (void)settings;
    return home_copy(programs_fd, TENDER_PROGRAM, err) &&
           home_copy(programs_fd, CASING_PRELOAD, err);
}

static bool prepare(struct keeper *keeper, const struct keeper_root *wanted, struct error *err)
{
    static struct gvisor gvisor = {.log_fd = -1, .workers_end = -1, .inits_end = -1};
    keeper->state = &gvisor;
    if (!filter_compile(&gvisor.filter, FILTER_FOR_RUNSC, err) ||
        !root_prepare(&keeper->root, wanted, &keeper->slot, err)) {
        return false;
    }
    /* gVisor honours no set-user-id bit, and runsc must not. */
    keeper->root.allows_set_id = false;
    return casing_prepare(&keeper->root, keeper->has_network, err);
}

static int64_t cores_of(const struct keeper *keeper)
{
    return (MIN(keeper->limits.cpu_millis, keeper->host->hierarchy.cpu_millis) + 999) / 1000;
}

/* While it starts, it has whole cores. */
static bool apply_limits(struct keeper *keeper, bool is_starting, struct error *err)
{
    const struct keeper_limits *job = &keeper->limits;
    struct keeper_limits limits = {
        .cpu_millis = is_starting ? cores_of(keeper) * 1000 : job->cpu_millis,
        .memory_bytes = job->memory_bytes + GVISOR_MEMORY_BYTES,
        .processes = job->processes * THREADS_PER_PROCESS + OWN_THREADS,
    };
    return cgroup_limit(&keeper->cgroup, &limits, err) &&
           view_limit(&keeper->root.view, cores_of(keeper) * 1000, job->memory_bytes, err) &&
           volume_limit(&keeper->volume, job->disk_bytes, err);
}

static void forget_sandbox(struct gvisor *gvisor)
{
    fd_close(&gvisor->log_fd);
    fd_close(&gvisor->workers_end);
    fd_close(&gvisor->inits_end);
    gvisor->owes_usage = false;
}

static bool spawn(struct keeper *keeper, struct error *err)
{
    struct gvisor *gvisor = keeper->state;
    struct program program = {(const char *[]){TENDER_PROGRAM, NULL},
                              .capabilities = RUNSC_CAPABILITIES, .log_fd = &gvisor->log_fd,
                              .enter_root = casing_enter};
    struct blueprint blueprint = {&keeper->slot, &keeper->root, &keeper->cgroup, &gvisor->filter,
                                  &program};
    AUTO_CLOSE int tenders_end = -1;
    return packet_pair(&keeper->news_fd, &tenders_end, err) &&
           spawn_sandbox(&blueprint, tenders_end, &keeper->init, err);
}

static bool make_sandbox(struct keeper *keeper, struct error *err)
{
    struct gvisor *gvisor = keeper->state;
    forget_sandbox(gvisor);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return error_from_errno(err, "make a sandbox's channel");
    }
    gvisor->workers_end = ends[0];
    gvisor->inits_end = ends[1];
    struct gvisor_order order = {cores_of(keeper),         keeper->limits.memory_bytes,
                                 keeper->limits.processes, keeper->has_network,
                                 keeper->root.has_lanes,   keeper->is_live};
    keeper->news_due_ms = clock_boot_ms() + START_PATIENCE_MS;
    return namespace_ready_root(keeper, err) && cgroup_reset(&keeper->cgroup, err) &&
           apply_limits(keeper, true, err) && spawn(keeper, err) &&
           packet_send(keeper->news_fd, &order, sizeof order, gvisor->inits_end, err);
}

static bool as_namespace(struct keeper *keeper, const struct keeper_request *request,
                         struct error *err)
{
    return namespace_driver.handlers[request->type](keeper, request, err);
}

static bool tell_usage(struct keeper *keeper, struct error *err)
{
    struct gvisor *gvisor = keeper->state;
    gvisor->owes_usage = false;
    return as_namespace(keeper, &(struct keeper_request){.type = KEEPER_MEASURE}, err);
}

static bool hand_out(struct keeper *keeper, struct error *err)
{
    struct gvisor *gvisor = keeper->state;
    AUTO_CLOSE int channel = fd_steal(&gvisor->workers_end);
    keeper->news_due_ms = NEVER;
    volume_mark(&keeper->volume);
    return apply_limits(keeper, false, err) && keeper_reply(keeper, KEEPER_READY, channel, err);
}

/* No job has run yet, so what is said can be believed. */
static bool attend_start(struct keeper *keeper, struct error *err)
{
    const struct gvisor *gvisor = keeper->state;
    struct keeper_reply reply;
    AUTO_CLOSE int link = -1;
    if (clock_boot_ms() >= keeper->news_due_ms) {
        return error_set(err, ERROR_SYSTEM, "gVisor hung as it started");
    }
    if (!packet_receive(keeper->news_fd, &reply, sizeof reply, &link, err)) {
        return error_set(err, ERROR_SYSTEM, "start gVisor: %s",
                         program_complaint(gvisor->log_fd).text);
    }
    return reply.type == KEEPER_GATEWAY ? keeper_open_network(keeper, link, err)
                                        : hand_out(keeper, err);
}

/* gVisor cannot lose one process to the host's limits and go on. */
static bool attend_end(struct keeper *keeper, struct error *err)
{
    struct gvisor *gvisor = keeper->state;
    struct keeper_usage usage;
    fd_close(&keeper->news_fd);
    if (!cgroup_measure(&keeper->cgroup, &usage, err) ||
        (gvisor->owes_usage && !tell_usage(keeper, err))) {
        return false;
    }
    if (!keeper->armed || (usage.oom_kills == 0 && usage.refused_forks == 0)) {
        fd_close(&gvisor->inits_end);
        return true;
    }
    if (keeper->is_live) {
        return error_set(err, ERROR_OVER_QUOTA, "gVisor ended as it ran out of %s",
                         usage.oom_kills > 0 ? "memory; raise limits.memory"
                                             : "threads; raise limits.processes");
    }
    return keeper_reply(keeper, KEEPER_COLLAPSED, -1, err);
}

static bool attend(struct keeper *keeper, struct error *err)
{
    const struct gvisor *gvisor = keeper->state;
    struct keeper_reply reply;
    if (gvisor->workers_end >= 0) {
        return attend_start(keeper, err);
    }
    if (!packet_receive(keeper->news_fd, &reply, sizeof reply, NULL, err) || !gvisor->owes_usage) {
        return attend_end(keeper, err);
    }
    /* What gVisor has refused is added to the cgroup's count. */
    keeper->cgroup.inherited.refused_forks -= reply.usage.refused_forks > 0;
    return tell_usage(keeper, err);
}

/* What gVisor has taken to start, and while it waited, is not the job's. */
static bool arm(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    bool is_in_force = keeper_limits_equal(&keeper->limits, &request->limits);
    struct cpu_times so_far;
    if (!keeper_arm(keeper, request, err) || !cgroup_read_cpu(&keeper->cgroup, &so_far, err)) {
        return false;
    }
    keeper->cgroup.inherited.cpu_ns = so_far.used_ns;
    return is_in_force ||
           (apply_limits(keeper, false, err) && keeper_reply(keeper, KEEPER_ARMED, -1, err));
}

/* A live sandbox may be frozen, and its refused forks are of no interest. */
static bool measure(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    struct gvisor *gvisor = keeper->state;
    gvisor->owes_usage = !keeper->is_live && send(keeper->news_fd, request, sizeof *request,
                                                  MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
    return gvisor->owes_usage || tell_usage(keeper, err);
}

/* The helper that follows runs the host's tar, and so needs no gVisor. */
static bool export(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    forget_sandbox(keeper->state);
    keeper->driver = &namespace_driver;
    return as_namespace(keeper, request, err);
}

const struct driver gvisor_driver = {
    .furnish = furnish,
    .prepare = prepare,
    .make = make_sandbox,
    .attend = attend,
    .handlers = {[KEEPER_ARM] = arm,
                 [KEEPER_MEASURE] = measure,
                 [KEEPER_EXPORT] = export,
                 [KEEPER_SHOW] = as_namespace,
                 [KEEPER_SEED] = as_namespace,
                 [KEEPER_THAW] = as_namespace,
                 [KEEPER_RESTART] = as_namespace},
};
