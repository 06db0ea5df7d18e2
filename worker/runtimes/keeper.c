#include "worker/runtimes/keeper.h"

#include <glib.h>
#include <poll.h>
#include <sys/socket.h>

#include "lib/base/cleanup.h"
#include "lib/metrics/metrics.h"
#include "lib/wire/packet.h"

static void receive(struct keeper *keeper, struct keeper_reply *reply)
{
    struct error err;
    AUTO_CLOSE int fd = -1;
    if (!packet_receive(keeper->socket, reply, sizeof *reply, &fd, &err)) {
        *reply = (struct keeper_reply){.type = KEEPER_FAILED, .failure = err};
        error_record_context(&reply->failure, "lost the sandbox's keeper");
    }
    if (reply->type == KEEPER_READY) {
        fd_close(&keeper->channel_fd);
        keeper->channel_fd = fd_steal(&fd);
        if (keeper->is_recycling && reply->teardown_us > 0) {
            metrics_add(METRIC_PHASE_SECONDS, (double)reply->teardown_us / 1e6, "teardown");
        }
        keeper->preparing = keeper->is_recycling = false;
    } else if (reply->type == KEEPER_GATEWAY) {
        fd_close(&keeper->gateway_fd);
        keeper->gateway_fd = fd_steal(&fd);
    } else if (reply->type == KEEPER_FAILED) {
        event_del(keeper->readable);
    }
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct keeper *keeper = context;
    struct keeper_reply reply;
    receive(keeper, &reply);
    /* While it prepares a sandbox, any other reply is about the one before. */
    if (!keeper->preparing || reply.type == KEEPER_FAILED) {
        keeper->listener(keeper->context, keeper, &reply);
    }
}

static struct keeper *keeper_new(struct event_base *base, int socket,
                                 const struct keeper_open *order)
{
    struct keeper *keeper = g_new(struct keeper, 1);
    *keeper = (struct keeper){.root = order->root,
                              .limits = order->limits,
                              .preparing = order->root.kind != ROOT_EVICT,
                              .channel_fd = -1,
                              .gateway_fd = -1,
                              .socket = socket};
    keeper->readable = event_new(base, keeper->socket, EV_READ | EV_PERSIST, on_readable, keeper);
    event_add(keeper->readable, NULL);
    return keeper;
}

struct keeper *keeper_open(struct event_base *base, struct launcher *launcher,
                           const struct keeper_open *order, struct error *err)
{
    AUTO_CLOSE int socket = launcher_open_keeper(launcher, err);
    if (socket < 0 || !packet_send(socket, order, sizeof *order, -1, err)) {
        return NULL;
    }
    return keeper_new(base, fd_steal(&socket), order);
}

struct keeper *keeper_open_deputy(struct event_base *base, struct keeper *keeper,
                                  enum keeper_request_type type, const struct keeper_limits *limits,
                                  struct error *err)
{
    AUTO_CLOSE int ours = -1;
    AUTO_CLOSE int theirs = -1;
    struct keeper_request request = {type, .limits = *limits};
    if (!packet_pair(&ours, &theirs, err) ||
        !packet_send(keeper->socket, &request, sizeof request, theirs, err)) {
        error_record_context(err, "ask the sandbox's keeper for a helper");
        return NULL;
    }
    keeper->is_seeded |= type == KEEPER_SEED;
    struct keeper_open order = {.root.kind = type == KEEPER_SEED ? ROOT_SEED : ROOT_EXPORT,
                                .limits = *limits};
    return keeper_new(base, fd_steal(&ours), &order);
}

void keeper_free(struct keeper *keeper)
{
    if (!keeper) {
        return;
    }
    event_free(keeper->readable);
    fd_close(&keeper->channel_fd);
    fd_close(&keeper->gateway_fd);
    fd_close(&keeper->socket);
    g_free(keeper);
}

int keeper_dismiss(struct keeper *keeper)
{
    int socket = fd_steal(&keeper->socket);
    shutdown(socket, SHUT_WR);
    keeper_free(keeper);
    return socket;
}

void keeper_request(struct keeper *keeper, enum keeper_request_type type, int64_t deadline_ms)
{
    struct keeper_request request = {type, deadline_ms, keeper->limits, keeper->layer_bytes};
    struct error err;
    if (!packet_send(keeper->socket, &request, sizeof request, -1, &err)) {
        /* Whatever the cause, the socket now reads as closed, and the listener hears of that. */
        shutdown(keeper->socket, SHUT_RDWR);
    }
    if (type == KEEPER_RECYCLE || type == KEEPER_EXPORT || type == KEEPER_RESTART) {
        fd_close(&keeper->channel_fd);
        keeper->preparing = true;
        keeper->is_recycling = type == KEEPER_RECYCLE && !keeper->root.is_live;
    }
}

bool keeper_last_words(struct keeper *keeper, struct keeper_reply *reply)
{
    struct pollfd mail = {.fd = keeper->socket, .events = POLLIN};
    /* It may be queued to run, and would then wait for a reply that we have taken. */
    event_del(keeper->readable);
    while (poll(&mail, 1, 0) > 0) {
        receive(keeper, reply);
        if (reply->type == KEEPER_EXPIRED || reply->type == KEEPER_FAILED) {
            return true;
        }
    }
    return false;
}
