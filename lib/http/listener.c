#include "lib/http/listener.h"

#include <glib.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "lib/base/cleanup.h"

#define PROBE_AFTER_SECONDS 120

static struct addrinfo *resolve(const char *address, struct error *err)
{
    const char *colon = strrchr(address, ':');
    if (!colon || colon == address ||
        !g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT16_MAX, NULL, NULL)) {
        error_record(err, ERROR_INVALID, "\"%s\" is not an address such as 127.0.0.1:8080",
                     address);
        return NULL;
    }
    size_t bracket = address[0] == '[' && colon[-1] == ']';
    g_autofree char *host = g_strndup(address + bracket, (size_t)(colon - address) - 2 * bracket);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    int code = getaddrinfo(host, colon + 1, &hints, &found);
    if (code != 0) {
        error_record(err, ERROR_INVALID, "listen on %s: %s", address, gai_strerror(code));
        return NULL;
    }
    return found;
}

static int listen_at(const struct addrinfo *place, uint16_t *port)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } bound = {.v6 = {0}};
    socklen_t size = sizeof bound;
    AUTO_CLOSE int fd = socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* SO_REUSEADDR, so that a restart need not wait for the last run's connections to expire. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, place->ai_addr, place->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &bound.any, &size) < 0) {
        return -1;
    }
    /* Connections inherit these. A client that vanished from a silent stream is noticed by them. */
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){PROBE_AFTER_SECONDS}, sizeof(int));
    *port = ntohs(place->ai_family == AF_INET ? bound.v4.sin_port : bound.v6.sin6_port);
    return fd_steal(&fd);
}

int listener_open(const char *address, uint16_t *port, struct error *err)
{
    struct addrinfo *places = resolve(address, err);
    if (!places) {
        return -1;
    }
    /* A name may stand for a kind of address that this host lacks, as localhost does for ::1. */
    const struct addrinfo *place = places;
    int fd = listen_at(place, port);
    while (fd < 0 && errno != EADDRINUSE && place->ai_next) {
        place = place->ai_next;
        fd = listen_at(place, port);
    }
    if (fd < 0) {
        error_record_errno(err, "listen on %s", address);
    }
    freeaddrinfo(places);
    return fd;
}
