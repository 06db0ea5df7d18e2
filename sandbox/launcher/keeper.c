#include "sandbox/launcher/keeper.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/wire/packet.h"
#include "sandbox/launcher/gateway.h"
#include "sandbox/launcher/governor.h"
#include "sandbox/launcher/volume.h"

/*
 * A sandbox's memory is watched only once it is this old, which spares short jobs the cost. A
 * second look follows each alarm by as much, since the alarm comes before the kill.
 */
#define OOM_LOOK_MS 20

#define LONGEST_PAUSE_MS 10
#define NEVER INT64_MAX

struct keeper {
    const struct host *host;
    int socket;
    int lifeline;  /* hangs up when the launcher stops, or a deputy's keeper has done with it */
    int enclosure; /* the descriptor that came with the request at hand, or -1 */
    int timer;
    struct slot slot;
    struct cgroup cgroup;
    struct root root;
    struct volume volume;
    struct keeper_limits limits;
    bool has_network;
    struct gateway gateway;
    pid_t deputy;    /* 0 when there is none */
    int deputy_line; /* our end of its lifeline */
    bool is_seeded;  /* the volume was given a tenant's files, so it serves no other */

    /* Of the present sandbox */
    pid_t init; /* 0 when there is none */
    bool armed;
    bool may_be_frozen;
    bool oom_reported;
    int64_t deadline_ms;
    int64_t oom_look_ms;
    struct governor governor;
};

bool keeper_reserve_descriptors(struct error *err)
{
    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        if (open("/dev/null", O_RDONLY | O_CLOEXEC) < 0) {
            return error_from_errno(err, "open /dev/null");
        }
    }
    return true;
}

static bool reply(const struct keeper *keeper, enum keeper_reply_type type, int fd,
                  struct error *err)
{
    struct keeper_reply message = {.type = type};
    return packet_send(keeper->socket, &message, sizeof message, fd, err);
}

static void dismiss_deputy(struct keeper *keeper)
{
    fd_close(&keeper->deputy_line);
    if (keeper->deputy > 0) {
        waitpid(keeper->deputy, NULL, 0);
    }
    keeper->deputy = 0;
}

/* A deputy may still be freezing it. No deadline is missed meanwhile by what stands still. */
static bool thaw_sandbox(struct keeper *keeper, struct error *err)
{
    dismiss_deputy(keeper);
    bool is_thawed = !keeper->may_be_frozen || cgroup_thaw(&keeper->cgroup, err);
    keeper->may_be_frozen = false;
    return is_thawed;
}

/* The wait ends only when every process of the pid namespace is gone, and the mounts with them. */
static void destroy_sandbox(struct keeper *keeper)
{
    /* Or its processes could be slow to die. */
    if (keeper->governor.is_yielding) {
        cgroup_weigh(&keeper->cgroup, keeper->limits.cpu_millis, &(struct error){0});
    }
    keeper->governor = (struct governor){.due_ms = NEVER};
    if (keeper->init > 0) {
        kill(keeper->init, SIGKILL);
    }
    thaw_sandbox(keeper, &(struct error){0});
    gateway_kill(&keeper->gateway);
    if (keeper->init > 0) {
        waitpid(keeper->init, NULL, 0);
    }
    keeper->init = 0;
    keeper->deadline_ms = keeper->oom_look_ms = NEVER;
}

static bool apply_limits(struct keeper *keeper, struct error *err)
{
    int64_t cpu_millis = MIN(keeper->limits.cpu_millis, keeper->host->hierarchy.cpu_millis);
    struct keeper_limits with_gateway = keeper->limits;
    with_gateway.processes += keeper->has_network;
    return cgroup_limit(&keeper->cgroup, &with_gateway, err) &&
           root_limit(&keeper->root, cpu_millis, keeper->limits.memory_bytes, err) &&
           (!root_has_overlay(&keeper->root) ||
            volume_limit(&keeper->volume, keeper->limits.disk_bytes, err));
}

static bool empty_volume(struct keeper *keeper, struct error *err)
{
    root_unmount();
    return volume_reset(&keeper->volume, err) &&
           volume_limit(&keeper->volume, keeper->limits.disk_bytes, err);
}

/* A root that the last job did not write to is already what a new one would be. */
static bool ready_root(struct keeper *keeper, struct error *err)
{
    if (keeper->is_seeded) {
        return root_mount(&keeper->root, err) && volume_lower_limit(&keeper->volume, err);
    }
    return !root_has_overlay(&keeper->root) || volume_is_untouched(&keeper->volume) ||
           (empty_volume(keeper, err) && root_mount(&keeper->root, err));
}

static bool open_network(struct keeper *keeper, const struct blueprint *blueprint,
                         struct error *err)
{
    AUTO_CLOSE int workers_end = -1;
    AUTO_CLOSE int gateways_end = -1;
    return packet_pair(&workers_end, &gateways_end, err) &&
           gateway_spawn(&keeper->gateway, blueprint, keeper->init, gateways_end, err) &&
           reply(keeper, KEEPER_GATEWAY, workers_end, err);
}

static bool make_sandbox(struct keeper *keeper, struct error *err)
{
    keeper->armed = keeper->oom_reported = false;
    if (!ready_root(keeper, err) || !root_refresh(&keeper->root, err) ||
        !cgroup_reset(&keeper->cgroup, err) || !apply_limits(keeper, err)) {
        return false;
    }
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return error_from_errno(err, "make a sandbox's channel");
    }
    AUTO_CLOSE int workers_end = ends[0];
    AUTO_CLOSE int inits_end = ends[1];
    struct blueprint blueprint = {&keeper->slot, &keeper->root, &keeper->cgroup,
                                  keeper->root.has_lanes ? &keeper->host->lane_filter
                                                         : &keeper->host->filter};
    if (!spawn_sandbox(&blueprint, inits_end, &keeper->init, err) ||
        (keeper->has_network && !open_network(keeper, &blueprint, err))) {
        return false;
    }
    volume_mark(&keeper->volume);
    return reply(keeper, KEEPER_READY, workers_end, err);
}

static bool arm(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    if (keeper->armed || !keeper_limits_check(&request->limits, err) ||
        disk_size_class(request->limits.disk_bytes) != keeper->volume.size_class) {
        return error_set(err, ERROR_INVALID, "this sandbox cannot be given these limits");
    }
    keeper->armed = true;
    keeper->deadline_ms = request->deadline_ms;
    keeper->governor.due_ms = clock_boot_ms() + OOM_LOOK_MS;
    /* A kill for memory ends a job, but is nothing to a live sandbox. */
    keeper->oom_look_ms = keeper->root.is_live ? NEVER : keeper->governor.due_ms;
    if (keeper_limits_equal(&keeper->limits, &request->limits)) {
        return true;
    }
    keeper->limits = request->limits;
    return apply_limits(keeper, err) && reply(keeper, KEEPER_ARMED, -1, err);
}

static bool renew(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    (void)err;
    if (keeper->init > 0) {
        keeper->deadline_ms = request->deadline_ms;
    }
    return true;
}

static bool measure(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    (void)request;
    struct keeper_reply message = {.type = KEEPER_MEASURED};
    return (keeper->root.is_live ? volume_measure(&keeper->volume, &message.usage.disk_bytes, err)
                                 : volume_check_host(&keeper->volume, err)) &&
           cgroup_measure(&keeper->cgroup, &message.usage, err) &&
           packet_send(keeper->socket, &message, sizeof message, -1, err);
}

static bool recycle(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    if (keeper->root.kind != ROOT_LAYERS || keeper->is_seeded) {
        return error_set(err, ERROR_INVALID, "such a sandbox is made only once");
    }
    destroy_sandbox(keeper);
    int64_t now_ms = clock_boot_ms();
    if (request->deadline_ms > now_ms) {
        poll(NULL, 0, (int)MIN(request->deadline_ms - now_ms, LONGEST_PAUSE_MS));
    }
    return make_sandbox(keeper, err);
}

static bool commit(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    destroy_sandbox(keeper);
    return root_publish_import(&keeper->root, request->layer_bytes, err) &&
           reply(keeper, KEEPER_COMMITTED, -1, err);
}

static bool export(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    (void)request;
    if (keeper->root.is_live) {
        return error_set(err, ERROR_INVALID, "a live sandbox shows its files through a deputy");
    }
    destroy_sandbox(keeper);
    keeper->has_network = false;
    return root_prepare_export(&keeper->root, err) && make_sandbox(keeper, err);
}

static _Noreturn void become_deputy(struct keeper *keeper, const struct keeper_request *request,
                                    int lifeline);

/* A fork that fails costs the sandbox nothing: the deputy's socket says why. */
static bool appoint_deputy(struct keeper *keeper, const struct keeper_request *request,
                           struct error *err)
{
    if (!keeper->root.is_live || keeper->enclosure < 0 ||
        !keeper_limits_check(&request->limits, err)) {
        return error_set(err, ERROR_INVALID, "this keeper can have no such deputy");
    }
    dismiss_deputy(keeper);
    struct keeper_reply refusal = {.type = KEEPER_FAILED};
    AUTO_CLOSE int lifeline = -1;
    pid_t pid = packet_pair(&keeper->deputy_line, &lifeline, err) ? fork() : -1;
    if (pid == 0) {
        become_deputy(keeper, request, lifeline);
    }
    if (pid < 0) {
        error_record_errno(&refusal.failure, "fork a keeper's deputy");
        send(keeper->enclosure, &refusal, sizeof refusal, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    keeper->deputy = MAX(pid, 0);
    return true;
}

static bool show(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    keeper->may_be_frozen = true;
    return appoint_deputy(keeper, request, err);
}

static bool thaw(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    (void)request;
    return thaw_sandbox(keeper, err);
}

static bool seed(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    destroy_sandbox(keeper);
    keeper->is_seeded = true;
    return empty_volume(keeper, err) && volume_lift_limit(err) &&
           appoint_deputy(keeper, request, err);
}

static bool restart(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    (void)request;
    if (!keeper->is_seeded || keeper->init > 0) {
        return error_set(err, ERROR_INVALID, "this keeper has no files to start a sandbox on");
    }
    dismiss_deputy(keeper);
    return make_sandbox(keeper, err);
}

static bool obey(struct keeper *keeper, struct error *err)
{
    typedef bool handler(struct keeper *, const struct keeper_request *, struct error *);
    static handler *const handlers[KEEPER_REQUEST_LIMIT] = {
        [KEEPER_ARM] = arm,         [KEEPER_RENEW] = renew,   [KEEPER_MEASURE] = measure,
        [KEEPER_RECYCLE] = recycle, [KEEPER_COMMIT] = commit, [KEEPER_EXPORT] = export,
        [KEEPER_SHOW] = show,       [KEEPER_SEED] = seed,     [KEEPER_THAW] = thaw,
        [KEEPER_RESTART] = restart,
    };
    struct keeper_request request;
    if (!packet_receive(keeper->socket, &request, sizeof request, &keeper->enclosure, err)) {
        return false;
    }
    if (request.type >= KEEPER_REQUEST_LIMIT || !handlers[request.type]) {
        return error_set(err, ERROR_INVALID, "a keeper got a request that it does not know");
    }
    bool is_done = handlers[request.type](keeper, &request, err);
    fd_close(&keeper->enclosure);
    return is_done;
}

static bool look_for_oom(struct keeper *keeper, struct error *err)
{
    struct keeper_usage usage;
    if (!cgroup_watch_oom(&keeper->cgroup, err) || !cgroup_measure(&keeper->cgroup, &usage, err)) {
        return false;
    }
    keeper->oom_reported = usage.oom_kills > 0;
    return !keeper->oom_reported || reply(keeper, KEEPER_OUT_OF_MEMORY, -1, err);
}

/* The worker is told first, so that it knows why the channel closes; but we do not wait for it. */
static bool expire(struct keeper *keeper, struct error *err)
{
    struct keeper_reply message = {.type = KEEPER_EXPIRED};
    ssize_t sent = send(keeper->socket, &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0) {
        error_record_errno(err, "report a lease's end");
    }
    destroy_sandbox(keeper);
    return sent > 0;
}

/* poll()'s own timeout would stand still while the machine is suspended. */
static bool await_events(const struct keeper *keeper, struct pollfd *watches, size_t count,
                         struct error *err)
{
    int64_t wake_ms =
        MAX(MIN(MIN(keeper->deadline_ms, keeper->oom_look_ms), keeper->governor.due_ms), 1);
    struct itimerspec wake = {0};
    if (wake_ms != NEVER) {
        wake.it_value = (struct timespec){wake_ms / 1000, wake_ms % 1000 * 1000000};
    }
    if (timerfd_settime(keeper->timer, TFD_TIMER_ABSTIME, &wake, NULL) < 0 ||
        TEMP_FAILURE_RETRY(poll(watches, count, -1)) < 0) {
        return error_from_errno(err, "wait for a request");
    }
    return true;
}

static bool take_turn(struct keeper *keeper, struct error *err)
{
    enum {
        LIFELINE,
        REQUEST,
        TIMER,
        OOM,
        WATCH_COUNT
    };
    struct pollfd watches[WATCH_COUNT] = {
        [LIFELINE] = {.fd = keeper->lifeline, .events = POLLIN},
        [REQUEST] = {.fd = keeper->socket, .events = POLLIN},
        [TIMER] = {.fd = keeper->timer, .events = POLLIN},
        [OOM] = cgroup_oom_poll(&keeper->cgroup),
    };
    if (keeper->oom_reported || keeper->init == 0) {
        watches[OOM].fd = -1;
    }
    if (!await_events(keeper, watches, WATCH_COUNT, err)) {
        return false;
    }
    if (watches[LIFELINE].revents) {
        return error_set(err, ERROR_SYSTEM, "the launcher has stopped");
    }
    /* A renewal that is waiting comes before the deadline that it moves. */
    if (watches[REQUEST].revents) {
        return obey(keeper, err);
    }
    int64_t now_ms = clock_boot_ms();
    if (now_ms >= keeper->deadline_ms) {
        return expire(keeper, err);
    }
    if (now_ms >= keeper->governor.due_ms &&
        !governor_look(&keeper->governor, &keeper->cgroup, now_ms, err)) {
        return false;
    }
    if (!watches[OOM].revents && now_ms < keeper->oom_look_ms) {
        return true;
    }
    keeper->oom_look_ms = watches[OOM].revents ? now_ms + OOM_LOOK_MS : NEVER;
    return keeper->oom_reported || look_for_oom(keeper, err);
}

static bool take_office(struct keeper *keeper, const struct keeper_limits *limits,
                        unsigned slot_number, bool is_live, struct error *err)
{
    keeper->timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
    if (keeper->timer < 0) {
        return error_from_errno(err, "make a timer");
    }
    keeper->limits = *limits;
    keeper->volume.size_class = disk_size_class(limits->disk_bytes);
    keeper->volume.owner = keeper->slot.first_id;
    return cgroup_create(&keeper->cgroup, &keeper->host->hierarchy, slot_number, is_live, err);
}

static bool open_slot(struct keeper *keeper, struct error *err)
{
    struct keeper_open order;
    if (!packet_receive(keeper->socket, &order, sizeof order, NULL, err) ||
        !keeper_root_check(&order.root, err) || !keeper_limits_check(&order.limits, err) ||
        !slot_claim(&keeper->slot, keeper->host->locks_fd, err)) {
        return false;
    }
    if (order.root.kind == ROOT_EVICT) {
        return root_evict(order.root.layers[0], &keeper->slot, err) &&
               reply(keeper, KEEPER_COMMITTED, -1, err) &&
               error_set(err, ERROR_NOT_FOUND, "the layer is gone");
    }
    keeper->has_network = order.root.has_network;
    return take_office(keeper, &order.limits, keeper->slot.number, order.root.is_live, err) &&
           root_prepare(&keeper->root, &order.root, &keeper->slot, err) &&
           (!keeper->has_network || gateway_prepare(&keeper->gateway, &keeper->slot, err));
}

static struct keeper keeper_of(const struct host *host, int socket, int lifeline)
{
    return (struct keeper){.host = host,
                           .socket = socket,
                           .lifeline = lifeline,
                           .enclosure = -1,
                           .volume.image_fd = -1,
                           .gateway = GATEWAY_NONE,
                           .deputy_line = -1,
                           .deadline_ms = NEVER,
                           .oom_look_ms = NEVER,
                           .governor.due_ms = NEVER};
}

/* Unless it `is_open`, `err` says why not. */
static void serve(struct keeper *keeper, bool is_open, struct error *err)
{
    bool serving = is_open && make_sandbox(keeper, err);
    while (serving) {
        serving = take_turn(keeper, err);
    }
    struct keeper_reply last_words = {.type = KEEPER_FAILED, .failure = *err};
    send(keeper->socket, &last_words, sizeof last_words, MSG_DONTWAIT | MSG_NOSIGNAL);
    destroy_sandbox(keeper);
    /* This tells the worker that the job may start elsewhere. */
    close(keeper->socket);

    root_unmount();
    volume_clear(&keeper->volume);
    root_discard_import(&keeper->root);
    if (keeper->cgroup.hierarchy) {
        cgroup_destroy(&keeper->cgroup);
    }
}

/* Its helper has the keeper's ids, which the files have, and the cgroups of another slot. */
static _Noreturn void become_deputy(struct keeper *keeper, const struct keeper_request *request,
                                    int lifeline)
{
    close(keeper->socket);
    close(keeper->deputy_line);
    fd_close(&keeper->gateway.tun_fd);
    struct keeper deputy = keeper_of(keeper->host, keeper->enclosure, lifeline);
    deputy.slot = keeper->slot;
    bool seeds = request->type == KEEPER_SEED;
    struct slot other;
    struct error err = {0};
    bool is_open =
        root_prepare_beside(&deputy.root, seeds ? ROOT_SEED : ROOT_EXPORT, &deputy.slot, &err) &&
        slot_claim(&other, deputy.host->locks_fd, &err) &&
        take_office(&deputy, &request->limits, other.number, false, &err) &&
        (seeds || cgroup_freeze(&keeper->cgroup, lifeline, &err));
    serve(&deputy, is_open, &err);
    _exit(EXIT_SUCCESS);
}

void keeper_serve(const struct host *host, int socket)
{
    struct keeper keeper = keeper_of(host, socket, host->lifeline);
    struct error err = {0};
    serve(&keeper, open_slot(&keeper, &err), &err);
}
