#include "lib/http/tunnel.h"

#include <errno.h>
#include <gnutls/gnutls.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "lib/base/clock.h"
#include "lib/base/units.h"

#define BLOCK_BYTES (64 * KIB)

struct tunnel {
    struct http_request *request;
    gnutls_session_t session; /* NULL without TLS */
    struct event *readable, *writable;
};

static bool must_wait(const struct tunnel *tunnel, ssize_t result)
{
    return tunnel->session ? result == GNUTLS_E_AGAIN || result == GNUTLS_E_INTERRUPTED
                           : result < 0 && errno == EAGAIN;
}

static bool wants_bytes(const struct http_request *request)
{
    return request->read.callback && !request_read_is_over(request);
}

static void on_readable(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct tunnel *tunnel = context;
    struct http_request *request = tunnel->request;
    char block[BLOCK_BYTES];
    size_t room = MIN(sizeof block, request_read_room(request));
    ssize_t count = tunnel->session ? gnutls_record_recv(tunnel->session, block, room)
                                    : recv(fd, block, room, MSG_DONTWAIT);
    if (count > 0) {
        g_string_append_len(request->read.bytes, block, count);
        request_notify(request);
    } else if (must_wait(tunnel, count)) {
        event_add(tunnel->readable, NULL);
    } else {
        request_break_off(request);
    }
}

static void on_writable(evutil_socket_t fd, short events, void *context)
{
    struct tunnel *tunnel = context;
    struct http_request *request = tunnel->request;
    ssize_t count = 1;
    while (request->stream.chunk && count > 0) {
        size_t size;
        const char *data = g_bytes_get_data(request->stream.chunk, &size);
        data += request->stream.offset;
        size -= request->stream.offset;
        count = tunnel->session ? gnutls_record_send(tunnel->session, data, size)
                                : send(fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count > 0) {
            request_advance(request, (size_t)count);
        }
    }
    if (!request->stream.chunk) {
        return;
    }
    if (must_wait(tunnel, count) && !(events & EV_TIMEOUT)) {
        struct timeval patience = clock_interval(request->home->idle_ms);
        event_add(tunnel->writable, &patience);
    } else {
        request_break_off(request);
    }
}

struct tunnel *tunnel_new(struct http_request *request)
{
    const union MHD_ConnectionInfo *tls =
        MHD_get_connection_info(request->mhd, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    gnutls_session_t session = tls ? tls->tls_session : NULL;
    int fd = request_socket(request);
    /* libmicrohttpd may have left the socket holding small writes back. */
    setsockopt(fd, IPPROTO_TCP, TCP_CORK, &(int){0}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct tunnel *tunnel = g_new(struct tunnel, 1);
    *tunnel = (struct tunnel){
        request,
        session,
        .readable = event_new(request->home->base, fd, EV_READ, on_readable, tunnel),
        .writable = event_new(request->home->base, fd, EV_WRITE, on_writable, tunnel),
    };
    tunnel_rouse(tunnel);
    return tunnel;
}

void tunnel_rouse(struct tunnel *tunnel)
{
    if (wants_bytes(tunnel->request) && !event_pending(tunnel->readable, EV_READ, NULL)) {
        event_active(tunnel->readable, EV_READ, 0);
    }
    if (tunnel->request->stream.chunk && !event_pending(tunnel->writable, EV_WRITE, NULL)) {
        event_active(tunnel->writable, EV_WRITE, 0);
    }
}

void tunnel_free(struct tunnel *tunnel)
{
    if (tunnel->session) {
        gnutls_bye(tunnel->session, GNUTLS_SHUT_WR);
    }
    event_free(tunnel->readable);
    event_free(tunnel->writable);
    g_free(tunnel);
}
