#include "sandbox/launcher/microvm/microvm.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/wire/packet.h"
#include "sandbox/launcher/microvm/kit.h"
#include "sandbox/launcher/microvm/qemu.h"
#include "sandbox/launcher/mount.h"

#define PATIENCE_MS (2 * MINUTE_MS)
#define KVM_BOOT_PATIENCE_MS (20 * SECOND_MS)
#define LINK_BUFFER_BYTES (2 * MIB)

/* No true figure is larger, and no sum of a few overflows. */
#define USAGE_MAX (INT64_MAX / 16)

#define REPLY(type) (1U << (type))

struct microvm {
    struct qemu qemu;
    struct keeper_root root; /* as the guest's keeper is to make it */
    int log_fd;
    int deputy_socket; /* to the guest's deputy, while ours is being forked */
    unsigned awaited;  /* the REPLY() of each that is due */
};

static bool prepare(struct keeper *keeper, const struct keeper_root *wanted, struct error *err)
{
    /* A keeper is a process of its own. */
    static struct microvm vm = {.log_fd = -1, .deputy_socket = -1};
    vm.root = *wanted;
    vm.root.runtime = RUNTIME_NAMESPACE;
    keeper->state = &vm;
    return qemu_prepare(&vm.qemu, keeper, wanted, err);
}

static void await(struct keeper *keeper, enum keeper_reply_type type)
{
    struct microvm *vm = keeper->state;
    vm->awaited |= REPLY(type);
    keeper->news_due_ms = MIN(keeper->news_due_ms, clock_boot_ms() + PATIENCE_MS);
}

static void await_sandbox(struct keeper *keeper)
{
    await(keeper, keeper->has_network ? KEEPER_GATEWAY : KEEPER_READY);
}

/* The socket never blocks, since a guest that does not read must not hold up its deadline. */
static bool make_guest(struct keeper *keeper, struct error *err)
{
    struct microvm *vm = keeper->state;
    fd_close(&vm->log_fd);
    vm->awaited = 0;
    if (!qemu_start(&vm->qemu, keeper, &vm->log_fd, err)) {
        return false;
    }
    fcntl(keeper->news_fd, F_SETFL, O_NONBLOCK);
    if (!keeper->host->settings.emulates) {
        keeper->news_due_ms = clock_boot_ms() + KVM_BOOT_PATIENCE_MS;
    }
    await(keeper, KEEPER_BOOTED);
    return true;
}

static bool pass_on(struct keeper *keeper, const struct keeper_request *request, int fd,
                    struct error *err)
{
    struct keeper_request copy = *request;
    copy.deadline_ms = NEVER;
    return packet_send(keeper->news_fd, &copy, sizeof copy, fd, err) ||
           error_wrap(err, "speak to the guest");
}

static bool send_order(struct keeper *keeper, struct error *err)
{
    struct microvm *vm = keeper->state;
    struct guest_order *disks = &vm->qemu.disks.order;
    struct keeper_open order = {vm->root, keeper->limits};
    clock_gettime(CLOCK_REALTIME, &disks->now);
    await_sandbox(keeper);
    return packet_send(keeper->news_fd, disks, sizeof *disks, -1, err) &&
           packet_send(keeper->news_fd, &order, sizeof order, -1, err);
}

static bool is_local_socket(int fd, int wanted_type, struct error *err)
{
    int domain = 0, type = 0;
    getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain});
    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return (domain == AF_UNIX && type == wanted_type) ||
           error_set(err, ERROR_SYSTEM, "the guest sent no socket where one was due");
}

/* A link drops what it has no room for, and a socket's usual buffer holds three full packets. */
static bool connect_link(struct keeper *keeper, int link_fd, struct error *err)
{
    setsockopt(link_fd, SOL_SOCKET, SO_SNDBUFFORCE, &(int){LINK_BUFFER_BYTES}, sizeof(int));
    fcntl(link_fd, F_SETFL, O_NONBLOCK);
    await(keeper, KEEPER_READY);
    return keeper_open_network(keeper, link_fd, err);
}

static int64_t plausible(int64_t figure)
{
    return MIN(MAX(figure, 0), USAGE_MAX);
}

static bool pass_usage(struct keeper *keeper, const struct keeper_usage *told, struct error *err)
{
    struct keeper_reply message = {
        KEEPER_MEASURED, .usage = {plausible(told->cpu_ns), plausible(told->peak_memory_bytes),
                                   plausible(told->oom_kills), plausible(told->refused_forks),
                                   plausible(told->memory_bytes), plausible(told->cache_bytes),
                                   plausible(told->disk_bytes)}};
    return (keeper->is_live || keeper->init == 0 || volume_check_host(&keeper->volume, err)) &&
           packet_send(keeper->socket, &message, sizeof message, -1, err);
}

static bool pass_back(struct keeper *keeper, const struct keeper_reply *reply, int fd,
                      struct error *err)
{
    switch (reply->type) {
    case KEEPER_BOOTED:
        return send_order(keeper, err);
    case KEEPER_GATEWAY:
        return is_local_socket(fd, SOCK_SEQPACKET, err) && connect_link(keeper, fd, err);
    case KEEPER_READY:
        keeper->armed = false;
        return is_local_socket(fd, SOCK_STREAM, err) && keeper_reply(keeper, KEEPER_READY, fd, err);
    case KEEPER_MEASURED:
        return pass_usage(keeper, &reply->usage, err);
    default:
        return keeper_reply(keeper, KEEPER_ARMED, -1, err);
    }
}

static bool explain_silence(const struct keeper *keeper, bool has_hung_up, struct error *err)
{
    const struct microvm *vm = keeper->state;
    struct keeper_usage usage = {0};
    if (keeper->init > 0) {
        cgroup_measure(&keeper->cgroup, &usage, err);
    }
    struct complaint complaint = program_complaint(vm->log_fd);
    return error_set(err, ERROR_SYSTEM, "the guest %s%s%s%s",
                     usage.oom_kills > 0 ? "was killed for its memory"
                     : has_hung_up       ? "stopped"
                                         : "hung",
                     vm->awaited & REPLY(KEEPER_BOOTED) ? " as it booted" : "",
                     *complaint.text ? ": " : "", complaint.text);
}

static bool attend(struct keeper *keeper, struct error *err)
{
    struct microvm *vm = keeper->state;
    struct keeper_reply reply;
    AUTO_CLOSE int fd = -1;
    if (!packet_receive(keeper->news_fd, &reply, sizeof reply, &fd, err)) {
        return explain_silence(keeper, err->errnum != EAGAIN, err);
    }
    if (reply.type == KEEPER_FAILED) {
        const char *words = reply.failure.message;
        return error_set(err, ERROR_SYSTEM, "in the guest: %s",
                         complaint_of(words, sizeof reply.failure.message).text);
    }
    if (reply.type == KEEPER_OUT_OF_MEMORY && keeper->armed && !keeper->oom_reported) {
        keeper->oom_reported = true;
        return keeper_reply(keeper, KEEPER_OUT_OF_MEMORY, -1, err);
    }
    if (reply.type > KEEPER_BOOTED || !(vm->awaited & REPLY(reply.type))) {
        return error_set(err, ERROR_SYSTEM, "the guest spoke out of turn");
    }
    vm->awaited &= ~REPLY(reply.type);
    keeper->news_due_ms = vm->awaited ? keeper->news_due_ms : NEVER;
    return pass_back(keeper, &reply, fd, err);
}

/* The guest's keeper watches the job's memory. A deputy has no cgroups out here. */
static bool arm(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    if (!keeper_limits_equal(&keeper->limits, &request->limits)) {
        await(keeper, KEEPER_ARMED);
    }
    if (!keeper_arm(keeper, request, err) || (keeper->init > 0 && !qemu_limit(keeper, err))) {
        return false;
    }
    keeper->oom_look_ms = NEVER;
    keeper->oom_reported = false;
    return pass_on(keeper, request, -1, err);
}

static bool measure(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    await(keeper, KEEPER_MEASURED);
    return pass_on(keeper, request, -1, err);
}

/* The worker renews nothing until the next sandbox is ready, so that is due by the deadline. */
static bool succeed(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    keeper_dismiss_deputy(keeper);
    keeper->is_last = true;
    keeper->has_network &= request->type != KEEPER_EXPORT;
    gateway_stop(&keeper->gateway);
    await_sandbox(keeper);
    keeper->news_due_ms = MIN(keeper->news_due_ms, keeper->deadline_ms);
    keeper->deadline_ms = NEVER;
    return pass_on(keeper, request, -1, err);
}

/* A deputy only passes on and back. It starts with the guest's deputy at work already. */
static bool await_helper(struct keeper *deputy, struct error *err)
{
    (void)err;
    await_sandbox(deputy);
    return true;
}

static bool open_deputy(struct keeper *deputy, struct keeper *keeper,
                        const struct keeper_request *request, struct error *err)
{
    (void)request;
    static const struct driver deputy_driver = {
        .make = await_helper,
        .attend = attend,
        .handlers = {[KEEPER_ARM] = arm, [KEEPER_MEASURE] = measure},
    };
    struct microvm *vm = deputy->state = keeper->state;
    vm->awaited = 0;
    fd_close(&vm->log_fd);
    deputy->driver = &deputy_driver;
    deputy->news_fd = vm->deputy_socket;
    fcntl(deputy->news_fd, F_SETFL, O_NONBLOCK);
    return mount_unshare(err);
}

static bool delegate(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    struct microvm *vm = keeper->state;
    int guests_end = -1;
    keeper->is_last |= request->type == KEEPER_SEED;
    bool is_asked = packet_pair(&vm->deputy_socket, &guests_end, err) &&
                    pass_on(keeper, request, guests_end, err);
    fd_close(&guests_end);
    bool is_done = is_asked && keeper_appoint_deputy(keeper, request, open_deputy, err);
    fd_close(&vm->deputy_socket);
    return is_done;
}

static bool thaw(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    keeper_dismiss_deputy(keeper);
    return pass_on(keeper, request, -1, err);
}

const struct driver microvm_driver = {
    .furnish = kit_furnish,
    .prepare = prepare,
    .make = make_guest,
    .attend = attend,
    .handlers = {[KEEPER_ARM] = arm,
                 [KEEPER_MEASURE] = measure,
                 [KEEPER_EXPORT] = succeed,
                 [KEEPER_SHOW] = delegate,
                 [KEEPER_SEED] = delegate,
                 [KEEPER_THAW] = thaw,
                 [KEEPER_RESTART] = succeed},
};
