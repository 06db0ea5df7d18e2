#include "sandbox/launcher/keeper.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/wire/packet.h"
#include "sandbox/launcher/driver.h"

/*
 * A sandbox's memory is watched only once it is this old, which spares short jobs the cost. A
 * second look follows each alarm by as much, since the alarm comes before the kill.
 */
#define OOM_LOOK_MS 20

#define LONGEST_PAUSE_MS 10

bool keeper_reply(const struct keeper *keeper, enum keeper_reply_type type, int fd,
                  struct error *err)
{
    struct keeper_reply message = {.type = type, .teardown_us = keeper->teardown_us};
    return packet_send(keeper->socket, &message, sizeof message, fd, err);
}

void keeper_dismiss_deputy(struct keeper *keeper)
{
    fd_close(&keeper->deputy_line);
    if (keeper->deputy > 0) {
        waitpid(keeper->deputy, NULL, 0);
    }
    keeper->deputy = 0;
}

/* A deputy may still be freezing it. No deadline is missed meanwhile by what stands still. */
bool keeper_thaw(struct keeper *keeper, struct error *err)
{
    keeper_dismiss_deputy(keeper);
    bool is_thawed = !keeper->may_be_frozen || cgroup_thaw(&keeper->cgroup, err);
    keeper->may_be_frozen = false;
    return is_thawed;
}

/* The wait ends only when every process of the pid namespace is gone, and the mounts with them. */
void keeper_destroy_sandbox(struct keeper *keeper)
{
    /* Or its processes could be slow to die. */
    if (keeper->governor.is_yielding) {
        cgroup_weigh(&keeper->cgroup, keeper->limits.cpu_millis, &(struct error){0});
    }
    keeper->governor = (struct governor){.due_ms = NEVER};
    if (keeper->init > 0) {
        kill(keeper->init, SIGKILL);
    }
    keeper_thaw(keeper, &(struct error){0});
    gateway_kill(&keeper->gateway);
    if (keeper->init > 0) {
        waitpid(keeper->init, NULL, 0);
    }
    keeper->init = 0;
    fd_close(&keeper->news_fd);
    keeper->armed = keeper->oom_reported = false;
    keeper->deadline_ms = keeper->oom_look_ms = keeper->news_due_ms = NEVER;
}

bool keeper_open_network(struct keeper *keeper, int guest_fd, struct error *err)
{
    struct blueprint blueprint = {.slot = &keeper->slot, .cgroup = &keeper->cgroup};
    AUTO_CLOSE int workers_end = -1;
    AUTO_CLOSE int gateways_end = -1;
    return packet_pair(&workers_end, &gateways_end, err) &&
           gateway_spawn(&keeper->gateway, &blueprint, keeper->init, gateways_end, guest_fd, err) &&
           keeper_reply(keeper, KEEPER_GATEWAY, workers_end, err);
}

bool keeper_arm(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    if (keeper->armed || !keeper_limits_check(&request->limits, err) ||
        !keeper_limits_suit(keeper->runtime, &keeper->limits, &request->limits)) {
        return error_set(err, ERROR_INVALID, "this sandbox cannot be given these limits");
    }
    keeper->armed = true;
    keeper->limits = request->limits;
    keeper->deadline_ms = request->deadline_ms;
    keeper->governor.due_ms = keeper->init > 0 ? clock_boot_ms() + OOM_LOOK_MS : NEVER;
    /* A kill for memory ends a job, but is nothing to a live sandbox. */
    keeper->oom_look_ms = keeper->is_live ? NEVER : keeper->governor.due_ms;
    return true;
}

static bool renew(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    (void)err;
    if (keeper->armed) {
        keeper->deadline_ms = request->deadline_ms;
    }
    return true;
}

static bool recycle(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    if (keeper->is_last) {
        return error_set(err, ERROR_INVALID, "such a sandbox is made only once");
    }
    int64_t since_us = clock_boot_us();
    keeper_destroy_sandbox(keeper);
    keeper->teardown_us = clock_boot_us() - since_us;
    int64_t now_ms = clock_boot_ms();
    if (request->deadline_ms > now_ms) {
        poll(NULL, 0, (int)MIN(request->deadline_ms - now_ms, LONGEST_PAUSE_MS));
    }
    return keeper->driver->make(keeper, err);
}

static _Noreturn void become_deputy(struct keeper *keeper, const struct keeper_request *request,
                                    deputy_opener *open, int lifeline);

/* A fork that fails costs the sandbox nothing: the deputy's socket says why. */
bool keeper_appoint_deputy(struct keeper *keeper, const struct keeper_request *request,
                           deputy_opener *open, struct error *err)
{
    if (!keeper->is_live || keeper->enclosure < 0 || !keeper_limits_check(&request->limits, err)) {
        return error_set(err, ERROR_INVALID, "this keeper can have no such deputy");
    }
    keeper_dismiss_deputy(keeper);
    struct keeper_reply refusal = {.type = KEEPER_FAILED};
    AUTO_CLOSE int lifeline = -1;
    pid_t pid = packet_pair(&keeper->deputy_line, &lifeline, err) ? fork() : -1;
    if (pid == 0) {
        become_deputy(keeper, request, open, lifeline);
    }
    if (pid < 0) {
        error_record_errno(&refusal.failure, "fork a keeper's deputy");
        send(keeper->enclosure, &refusal, sizeof refusal, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    keeper->deputy = MAX(pid, 0);
    return true;
}

static bool obey(struct keeper *keeper, struct error *err)
{
    static keeper_handler *const common[KEEPER_REQUEST_LIMIT] = {
        [KEEPER_RENEW] = renew, [KEEPER_RECYCLE] = recycle};
    struct keeper_request request;
    if (!packet_receive(keeper->socket, &request, sizeof request, &keeper->enclosure, err)) {
        return false;
    }
    keeper_handler *handle = request.type < KEEPER_REQUEST_LIMIT
                                 ? common[request.type] ?: keeper->driver->handlers[request.type]
                                 : NULL;
    if (!handle) {
        return error_set(err, ERROR_INVALID, "a keeper got a request that it does not know");
    }
    bool is_done = handle(keeper, &request, err);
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
    return !keeper->oom_reported || keeper_reply(keeper, KEEPER_OUT_OF_MEMORY, -1, err);
}

/* The worker is told first, so that it knows why the channel closes; but we do not wait for it. */
static bool expire(struct keeper *keeper, struct error *err)
{
    struct keeper_reply message = {.type = KEEPER_EXPIRED};
    ssize_t sent = send(keeper->socket, &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0) {
        error_record_errno(err, "report a lease's end");
    }
    keeper_destroy_sandbox(keeper);
    return sent > 0;
}

/* poll()'s own timeout would stand still while the machine is suspended. */
static bool await_events(const struct keeper *keeper, struct pollfd *watches, size_t count,
                         struct error *err)
{
    int64_t look_ms = MIN(keeper->oom_look_ms, keeper->governor.due_ms);
    int64_t wake_ms = MAX(MIN(MIN(keeper->deadline_ms, keeper->news_due_ms), look_ms), 1);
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
        NEWS,
        OOM,
        WATCH_COUNT
    };
    struct pollfd watches[WATCH_COUNT] = {
        [LIFELINE] = {.fd = keeper->lifeline, .events = POLLIN},
        [REQUEST] = {.fd = keeper->socket, .events = POLLIN},
        [TIMER] = {.fd = keeper->timer, .events = POLLIN},
        [NEWS] = {.fd = keeper->news_fd, .events = POLLIN},
        [OOM] = {.fd = -1},
    };
    if (keeper->init > 0 && !keeper->oom_reported) {
        watches[OOM] = cgroup_oom_poll(&keeper->cgroup);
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
    if (watches[NEWS].revents || now_ms >= keeper->news_due_ms) {
        return keeper->driver->attend(keeper, err);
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

bool keeper_take_cgroups(struct keeper *keeper, unsigned slot_number, struct error *err)
{
    return cgroup_create(&keeper->cgroup, &keeper->host->hierarchy, slot_number, keeper->is_live,
                         err);
}

static bool take_office(struct keeper *keeper, const struct keeper_limits *limits,
                        struct error *err)
{
    keeper->limits = *limits;
    keeper->volume.size_class = disk_size_class(limits->disk_bytes);
    keeper->volume.owner = keeper->slot.first_id;
    keeper->timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
    return keeper->timer >= 0 || error_from_errno(err, "make a timer");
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
               keeper_reply(keeper, KEEPER_COMMITTED, -1, err) &&
               error_set(err, ERROR_NOT_FOUND, "the layer is gone");
    }
    keeper->driver = host_driver(keeper->host, order.root.runtime);
    if (!keeper->driver) {
        return error_set(err, ERROR_INVALID, "this worker does not have that runtime");
    }
    keeper->runtime = order.root.runtime;
    keeper->has_network = order.root.has_network;
    keeper->is_live = order.root.is_live;
    keeper->is_last = order.root.kind != ROOT_LAYERS;
    return take_office(keeper, &order.limits, err) &&
           keeper_take_cgroups(keeper, keeper->slot.number, err) &&
           keeper->driver->prepare(keeper, &order.root, err) &&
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
                           .news_fd = -1,
                           .news_due_ms = NEVER,
                           .governor.due_ms = NEVER};
}

/* Unless it `is_open`, `err` says why not. */
static void serve(struct keeper *keeper, bool is_open, struct error *err)
{
    bool serving = is_open && keeper->driver->make(keeper, err);
    while (serving) {
        serving = take_turn(keeper, err);
    }
    struct keeper_reply last_words = {.type = KEEPER_FAILED, .failure = *err};
    send(keeper->socket, &last_words, sizeof last_words, MSG_DONTWAIT | MSG_NOSIGNAL);
    keeper_destroy_sandbox(keeper);
    /* This tells the worker that the job may start elsewhere. */
    close(keeper->socket);

    root_unmount();
    volume_clear(&keeper->volume);
    root_discard_import(&keeper->root);
    if (keeper->cgroup.hierarchy) {
        cgroup_destroy(&keeper->cgroup);
    }
}

static _Noreturn void become_deputy(struct keeper *keeper, const struct keeper_request *request,
                                    deputy_opener *open, int lifeline)
{
    close(keeper->socket);
    close(keeper->deputy_line);
    fd_close(&keeper->gateway.tun_fd);
    fd_close(&keeper->news_fd);
    struct keeper deputy = keeper_of(keeper->host, keeper->enclosure, lifeline);
    deputy.slot = keeper->slot;
    deputy.is_last = true;
    struct error err = {0};
    bool is_open =
        take_office(&deputy, &request->limits, &err) && open(&deputy, keeper, request, &err);
    serve(&deputy, is_open, &err);
    _exit(EXIT_SUCCESS);
}

void keeper_serve(const struct host *host, int socket)
{
    struct keeper keeper = keeper_of(host, socket, host->lifeline);
    struct error err = {0};
    serve(&keeper, open_slot(&keeper, &err), &err);
}
