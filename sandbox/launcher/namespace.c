#include "sandbox/launcher/namespace.h"

#include <sys/param.h>
#include <sys/socket.h>

#include "lib/base/cleanup.h"
#include "lib/wire/packet.h"

static bool prepare(struct keeper *keeper, const struct keeper_root *wanted, struct error *err)
{
    keeper->volume.device = keeper->host->scratch_device;
    return root_prepare(&keeper->root, wanted, &keeper->slot, err);
}

static bool apply_limits(struct keeper *keeper, struct error *err)
{
    int64_t cpu_millis = MIN(keeper->limits.cpu_millis, keeper->host->hierarchy.cpu_millis);
    struct keeper_limits with_gateway = keeper->limits;
    with_gateway.processes += keeper->has_network && !keeper->host->is_guest;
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
bool namespace_ready_root(struct keeper *keeper, struct error *err)
{
    if (keeper->is_seeded) {
        return root_mount(&keeper->root, err) && volume_lower_limit(&keeper->volume, err);
    }
    return !root_has_overlay(&keeper->root) || volume_is_untouched(&keeper->volume) ||
           (empty_volume(keeper, err) && root_mount(&keeper->root, err));
}

/* A guest hands out the bare link, for the host's keeper to put a gateway on. */
static bool open_network(struct keeper *keeper, struct error *err)
{
    if (!keeper->host->is_guest) {
        return keeper_open_network(keeper, -1, err);
    }
    return gateway_link(&keeper->gateway, keeper->init, err) &&
           keeper_reply(keeper, KEEPER_GATEWAY, keeper->gateway.tun_fd, err);
}

static bool make_sandbox(struct keeper *keeper, struct error *err)
{
    if (!namespace_ready_root(keeper, err) || !root_refresh(&keeper->root, err) ||
        !cgroup_reset(&keeper->cgroup, err) || !apply_limits(keeper, err)) {
        return false;
    }
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return error_from_errno(err, "make a sandbox's channel");
    }
    AUTO_CLOSE int workers_end = ends[0];
    AUTO_CLOSE int inits_end = ends[1];
    const struct host *host = keeper->host;
    struct blueprint blueprint = {&keeper->slot, &keeper->root, &keeper->cgroup,
                                  .filter =
                                      keeper->root.has_lanes ? &host->lane_filter : &host->filter};
    if (!spawn_sandbox(&blueprint, inits_end, &keeper->init, err) ||
        (keeper->has_network && !open_network(keeper, err))) {
        return false;
    }
    volume_mark(&keeper->volume);
    return keeper_reply(keeper, KEEPER_READY, workers_end, err);
}

static bool arm(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    bool is_in_force = keeper_limits_equal(&keeper->limits, &request->limits);
    return keeper_arm(keeper, request, err) &&
           (is_in_force ||
            (apply_limits(keeper, err) && keeper_reply(keeper, KEEPER_ARMED, -1, err)));
}

static bool measure(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    (void)request;
    struct keeper_reply message = {.type = KEEPER_MEASURED};
    return (keeper->is_live ? volume_measure(&keeper->volume, &message.usage.disk_bytes, err)
                            : volume_check_host(&keeper->volume, err)) &&
           cgroup_measure(&keeper->cgroup, &message.usage, err) &&
           packet_send(keeper->socket, &message, sizeof message, -1, err);
}

static bool commit(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    keeper_destroy_sandbox(keeper);
    return root_publish_import(&keeper->root, request->layer_bytes, err) &&
           keeper_reply(keeper, KEEPER_COMMITTED, -1, err);
}

static bool export(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    (void)request;
    if (keeper->is_live) {
        return error_set(err, ERROR_INVALID, "a live sandbox shows its files through a deputy");
    }
    keeper_destroy_sandbox(keeper);
    keeper->has_network = false;
    keeper->is_last = true;
    return root_prepare_export(&keeper->root, err) && make_sandbox(keeper, err);
}

/* Its helper has the keeper's ids, which the files have, and the cgroups of another slot. */
static bool open_deputy(struct keeper *deputy, struct keeper *keeper,
                        const struct keeper_request *request, struct error *err)
{
    bool seeds = request->type == KEEPER_SEED;
    struct slot other;
    deputy->driver = &namespace_driver;
    return root_prepare_beside(&deputy->root, seeds ? ROOT_SEED : ROOT_EXPORT, &deputy->slot,
                               err) &&
           slot_claim(&other, deputy->host->locks_fd, err) &&
           keeper_take_cgroups(deputy, other.number, err) &&
           (seeds || cgroup_freeze(&keeper->cgroup, deputy->lifeline, err));
}

static bool show(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    keeper->may_be_frozen = true;
    return keeper_appoint_deputy(keeper, request, open_deputy, err);
}

static bool thaw(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    (void)request;
    return keeper_thaw(keeper, err);
}

static bool seed(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    keeper_destroy_sandbox(keeper);
    keeper->is_seeded = keeper->is_last = true;
    return empty_volume(keeper, err) && volume_lift_limit(err) &&
           keeper_appoint_deputy(keeper, request, open_deputy, err);
}

static bool restart(struct keeper *keeper, const struct keeper_request *request, struct error *err)
{
    (void)request;
    if (!keeper->is_seeded || keeper->init > 0) {
        return error_set(err, ERROR_INVALID, "this keeper has no files to start a sandbox on");
    }
    keeper_dismiss_deputy(keeper);
    return keeper->driver->make(keeper, err);
}

const struct driver namespace_driver = {
    .prepare = prepare,
    .make = make_sandbox,
    .handlers = {[KEEPER_ARM] = arm,
                 [KEEPER_MEASURE] = measure,
                 [KEEPER_COMMIT] = commit,
                 [KEEPER_EXPORT] = export,
                 [KEEPER_SHOW] = show,
                 [KEEPER_SEED] = seed,
                 [KEEPER_THAW] = thaw,
                 [KEEPER_RESTART] = restart},
};
