#include "lib/http/server.h"

#include <sys/epoll.h>

#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/http/exchange.h"
#include "lib/http/handshake.h"
#include "lib/http/listener.h"
#include <sys/resource.h>

#define DEFAULT_CONNECTIONS 16384
#define DEFAULT_HEADER_BYTES (64 * KIB)
#define DEFAULT_IDLE_MS MINUTE_MS
/* Beside the headers, a connection's memory holds their index and the reply's headers. */
#define SPARE_BYTES (16 * KIB)
#define TLS_VERSIONS "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

struct http_server {
    struct request_home home;
    http_handler_fn *handler;
    void *context;
    uint16_t port;

    struct MHD_Daemon *daemon;
    struct event *ready;

    /*
     * libmicrohttpd does not watch a suspended connection, so each is also in this epoll set.
     * libevent's EV_CLOSED will not do: after a reset it spins and never fires.
     */
    int hangups_fd;
    struct event *hangups;
};

struct connection {
    int fd;
    bool hung_up;
    struct handshake *handshake; /* NULL without TLS */
    char *target;                /* of the latest request line */
    struct http_request *request;
};

static void watch(struct http_server *server, struct connection *connection, int operation)
{
    struct epoll_event event = {.events = EPOLLRDHUP | EPOLLONESHOT, .data.ptr = connection};
    /* If this fails, a client's going is still noticed when its reply is sent. */
    epoll_ctl(server->hangups_fd, operation, connection->fd, &event);
}

static void on_hangups(evutil_socket_t fd, short events, void *context)
{
    (void)events, (void)context;
    struct epoll_event hangups[64];
    int count = epoll_wait(fd, hangups, ARRAY_LENGTH(hangups), 0);
    for (int i = 0; i < count; i++) {
        struct connection *connection = hangups[i].data.ptr;
        connection->hung_up = true;
        if (connection->request) {
            request_hang_up(connection->request);
        }
    }
}

static void on_connection(void *context, struct MHD_Connection *mhd, void **slot,
                          enum MHD_ConnectionNotificationCode code)
{
    struct http_server *server = context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        struct connection *connection = g_new0(struct connection, 1);
        connection->fd =
            MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        connection->handshake = handshake_new(&server->home, mhd);
        watch(server, connection, EPOLL_CTL_ADD);
        *slot = connection;
    } else {
        g_autofree struct connection *connection = g_steal_pointer(slot);
        watch(server, connection, EPOLL_CTL_DEL);
        handshake_free(connection->handshake);
        g_free(connection->target);
        /* A daemon that was full starts to accept again only in its next run. */
        server->home.run_due = true;
    }
}

static struct connection *connection_of(struct MHD_Connection *mhd)
{
    return MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

/* Only here is the query still as it was sent. */
static void *on_request_line(void *context, const char *target, struct MHD_Connection *mhd)
{
    (void)context;
    struct connection *connection = connection_of(mhd);
    g_free(connection->target);
    connection->target = g_strdup(target ?: "");
    return NULL;
}

static enum MHD_Result on_access(void *context, struct MHD_Connection *mhd, const char *path,
                                 const char *method, const char *version, const char *data,
                                 size_t *size, void **slot)
{
    (void)path, (void)version;
    struct http_server *server = context;
    if (!*slot) {
        struct connection *connection = connection_of(mhd);
        *slot = connection->request = request_new(&server->home, mhd, method, connection->target);
        if (connection->hung_up) {
            /* To hear it again, now that there is a request to tell. */
            watch(server, connection, EPOLL_CTL_MOD);
        }
        if (!request_refuse(*slot)) {
            server->handler(*slot, server->context);
        }
    }
    return exchange_step(*slot, data, size);
}

static void on_completed(void *context, struct MHD_Connection *mhd, void **slot,
                         enum MHD_RequestTerminationCode code)
{
    (void)context;
    if (*slot) {
        connection_of(mhd)->request = NULL;
        request_detach(g_steal_pointer(slot), code == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    }
}

/* The query is decoded in head.c, where a NUL in it can be seen. */
static size_t keep_escapes(void *context, struct MHD_Connection *mhd, char *text)
{
    (void)context, (void)mhd;
    return strlen(text);
}

static void run_daemon(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct http_server *server = context;
    server->home.run_due = false;
    MHD_run(server->daemon);
    handshakes_suspend(&server->home);
    MHD_UNSIGNED_LONG_LONG wait_ms = 0;
    if (server->home.run_due || MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES) {
        struct timeval wait = clock_interval((int64_t)wait_ms);
        evtimer_add(server->home.timer, &wait);
    }
}

static bool start_daemon(struct http_server *server, const struct http_server_options *options,
                         struct error *err)
{
    AUTO_CLOSE int listener = listener_open(options->listen, &server->port, err);
    if (listener < 0) {
        return false;
    }
    struct MHD_OptionItem tls[] = {
        {options->cert ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, (void *)options->cert},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)options->key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_VERSIONS},
        {MHD_OPTION_END, 0, NULL},
    };
    struct MHD_OptionItem settings[] = {
        {MHD_OPTION_LISTEN_SOCKET, listener, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, server->home.max_connections, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, (intptr_t)server->home.max_header_bytes + SPARE_BYTES,
         NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, (server->home.idle_ms + SECOND_MS - 1) / SECOND_MS, NULL},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, server},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed, NULL},
        {MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)on_request_line, NULL},
        {MHD_OPTION_UNESCAPE_CALLBACK, (intptr_t)keep_escapes, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    /* Without "turbo" it shuts a socket down as it closes it, which would cut a farewell short. */
    unsigned flags = MHD_USE_EPOLL | MHD_USE_TURBO | MHD_ALLOW_SUSPEND_RESUME;
    server->daemon =
        MHD_start_daemon(flags | (options->cert ? MHD_USE_TLS : 0), 0, NULL, NULL, on_access,
                         server, MHD_OPTION_ARRAY, settings, MHD_OPTION_ARRAY, tls, MHD_OPTION_END);
    if (!server->daemon && options->cert) {
        return error_set(err, ERROR_INVALID,
                         "serve HTTPS on %s: check tls.cert_file and tls.key_file",
                         options->listen);
    }
    if (!server->daemon) {
        return error_from_errno(err, "serve HTTP on %s", options->listen);
    }
    fd_steal(&listener);
    return true;
}

/* Clients must leave the process descriptors with which to serve them. */
static unsigned default_connections(void)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    return (unsigned)MIN(DEFAULT_CONNECTIONS, files.rlim_cur - files.rlim_cur / 6);
}

struct http_server *http_server_new(struct event_base *base,
                                    const struct http_server_options *options, struct error *err)
{
    AUTO_CLOSE int hangups_fd = epoll_create1(EPOLL_CLOEXEC);
    if (hangups_fd < 0) {
        error_record_errno(err, "serve HTTP on %s", options->listen);
        return NULL;
    }
    g_autofree struct http_server *server = g_new0(struct http_server, 1);
    server->home.base = base;
    server->home.max_connections = options->max_connections ?: default_connections();
    server->home.max_header_bytes = options->max_header_bytes ?: DEFAULT_HEADER_BYTES;
    server->home.idle_ms = options->idle_ms ?: DEFAULT_IDLE_MS;
    server->handler = options->handler;
    server->context = options->context;
    if (!start_daemon(server, options, err)) {
        return NULL;
    }
    int daemon_fd = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    server->ready = event_new(base, daemon_fd, EV_READ | EV_PERSIST, run_daemon, server);
    server->home.timer = evtimer_new(base, run_daemon, server);
    server->hangups_fd = fd_steal(&hangups_fd);
    server->hangups = event_new(base, server->hangups_fd, EV_READ | EV_PERSIST, on_hangups, NULL);
    event_add(server->ready, NULL);
    event_add(server->hangups, NULL);
    return g_steal_pointer(&server);
}

uint16_t http_server_port(const struct http_server *server)
{
    return server->port;
}

void http_server_free(struct http_server *server)
{
    if (!server) {
        return;
    }
    event_free(server->ready);
    event_free(server->hangups);
    request_home_close(&server->home);
    handshakes_resume(&server->home);
    MHD_stop_daemon(server->daemon);
    event_free(server->home.timer);
    fd_close(&server->hangups_fd);
    g_free(server);
}
