#include "worker/live/door.h"

#include <event2/listener.h>
#include <netdb.h>

#include "lib/base/cleanup.h"
#include "lib/base/id.h"
#include "lib/http/listener.h"
#include "lib/link/link.h"
#include "lib/loop/alarm.h"
#include "lib/redis/address.h"

/* Connections that have not proved the secret yet. The oldest gives way to a new one. */
#define MOST_STRANGERS 64

#define REST_MS 100

struct door {
    struct id secret;
    char *address;
    struct evconnlistener *listener;
    struct link_home *home;
    struct alarm *rest;
    GQueue links, visits;
    door_caller *caller;
    void *context;
};

/* A stream whose request has not come yet. */
struct visit {
    struct door *door;
    struct stream *stream;
    GList link;
};

static void on_stirred(void *context)
{
    struct visit *visit = context;
    struct piece piece;
    if (!stream_take(visit->stream, &piece)) {
        return;
    }
    struct door *door = visit->door;
    struct stream *stream = visit->stream;
    g_queue_unlink(&door->visits, &visit->link);
    g_free(visit);
    stream_watch(stream, NULL, NULL);
    if (piece.kind == PIECE_NOTE) {
        json_auto_t *request = json_incref(piece.note);
        door->caller(door->context, request, stream);
    } else {
        stream_close(stream, &(struct error){ERROR_SYSTEM, .message = "a request must come first"});
    }
}

static void on_opened(void *context, struct stream *stream)
{
    struct visit *visit = g_new(struct visit, 1);
    *visit = (struct visit){context, stream, {.data = visit}};
    g_queue_push_tail_link(&visit->door->visits, &visit->link);
    stream_watch(stream, on_stirred, visit);
}

static void drop_link(void *context, struct link *link)
{
    g_queue_remove(&((struct door *)context)->links, link);
    link_free(link);
}

static void on_connection(struct evconnlistener *listener, evutil_socket_t fd,
                          struct sockaddr *peer, int size, void *context)
{
    (void)listener, (void)peer, (void)size;
    struct door *door = context;
    size_t strangers = 0;
    for (const GList *at = door->links.tail; at; at = at->prev) {
        if (!link_is_trusted(at->data) && ++strangers == MOST_STRANGERS) {
            drop_link(door, at->data);
            break;
        }
    }
    g_queue_push_tail(&door->links, link_accept(door->home, fd, door->secret.text));
}

/* Out of descriptors: the connection stays in the backlog, and would wake the loop at once. */
static void on_accept_failed(struct evconnlistener *listener, void *door)
{
    evconnlistener_disable(listener);
    alarm_set(((struct door *)door)->rest, REST_MS);
}

static void on_rested(void *door)
{
    evconnlistener_enable(((struct door *)door)->listener);
}

/* The address that this host would send from, to be freed. Nothing is sent. */
static char *source_towards(const struct addrinfo *place)
{
    struct sockaddr_storage own;
    socklen_t size = sizeof own;
    char host[NI_MAXHOST];
    AUTO_CLOSE int fd = socket(place->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, place->ai_addr, place->ai_addrlen) < 0 ||
        getsockname(fd, (struct sockaddr *)&own, &size) < 0 ||
        getnameinfo((struct sockaddr *)&own, size, host, sizeof host, NULL, 0, NI_NUMERICHOST)) {
        return NULL;
    }
    return g_strdup_printf(place->ai_family == AF_INET6 ? "[%s]" : "%s", host);
}

/* Dispatchers reach Redis too, so this is on a network of theirs, and on none if Redis is local. */
static char *host_towards_redis(const char *url, struct error *err)
{
    CLEANUP(redis_address_clear) struct redis_address redis = {0};
    struct addrinfo *places = NULL;
    char *host = NULL;
    if (redis_address_parse(&redis, url, err) &&
        getaddrinfo(redis.host ?: "127.0.0.1", "6379", NULL, &places) == 0) {
        for (const struct addrinfo *place = places; place && !host; place = place->ai_next) {
            host = source_towards(place);
        }
        freeaddrinfo(places);
    }
    if (!host) {
        error_record(err, ERROR_UNAVAILABLE, "found no address of this host that reaches Redis");
    }
    return host;
}

static int open_listener(struct door *door, const struct settings *settings, struct error *err)
{
    const struct live_settings *live = &settings->worker.live;
    g_autofree char *host =
        live->host ? g_strdup_printf(strchr(live->host, ':') ? "[%s]" : "%s", live->host)
                   : host_towards_redis(settings->redis.url, err);
    g_autofree char *wanted = host ? g_strdup_printf("%s:%d", host, (int)live->port) : NULL;
    uint16_t port = 0;
    int fd = wanted ? listener_open(wanted, &port, err) : -1;
    door->address = fd < 0 ? NULL : g_strdup_printf("%s:%u", host, port);
    return fd;
}

struct door *door_new(struct event_base *base, const struct settings *settings, door_caller *caller,
                      void *context, struct error *err)
{
    static const struct link_events events = {on_opened, drop_link};
    struct door *door = g_new(struct door, 1);
    *door = (struct door){id_new_secret(), .caller = caller, .context = context};
    int fd = open_listener(door, settings, err);
    if (fd < 0) {
        error_record_context(err, "worker.live");
        g_free(door);
        return NULL;
    }
    door->home = link_home_new(base, &events, door);
    door->listener = evconnlistener_new(base, on_connection, door,
                                        LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
    door->rest = alarm_new(base, on_rested, door);
    evconnlistener_set_error_cb(door->listener, on_accept_failed);
    return door;
}

void door_free(struct door *door)
{
    if (!door) {
        return;
    }
    evconnlistener_free(door->listener);
    alarm_free(door->rest);
    g_queue_clear_full(&door->links, (GDestroyNotify)link_free);
    while (door->visits.head) {
        struct visit *visit = g_queue_pop_head_link(&door->visits)->data;
        stream_close(visit->stream, NULL);
        g_free(visit);
    }
    link_home_free(door->home);
    g_free(door->address);
    g_free(door);
}

const char *door_address(const struct door *door)
{
    return door->address;
}

const char *door_secret(const struct door *door)
{
    return door->secret.text;
}
