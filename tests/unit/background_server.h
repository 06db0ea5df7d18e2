/* An HTTP server on a thread of its own, for tests of code that blocks. */
#pragma once

#include <sys/eventfd.h>
#include <unistd.h>

#include "lib/http/server.h"
#include "tests/unit/expect.h"

struct background_server {
    struct event_base *base;
    struct http_server *server;
    int stop_fd;
    GThread *thread;
    char origin[32];
};

static inline void background_server_on_stop(evutil_socket_t fd, short events, void *base)
{
    (void)fd, (void)events;
    event_base_loopbreak(base);
}

static inline void *background_server_run(void *base)
{
    event_base_dispatch(base);
    return NULL;
}

static inline void background_server_init(struct background_server *background,
                                          http_handler_fn *handler, void *context)
{
    struct error err;
    struct http_server_options options = {"127.0.0.1:0", .handler = handler, .context = context};
    struct event_base *base = background->base = event_base_new();
    assert_ok(background->server = http_server_new(base, &options, &err));
    g_snprintf(background->origin, sizeof background->origin, "http://127.0.0.1:%u",
               http_server_port(background->server));
    background->stop_fd = eventfd(0, EFD_CLOEXEC);
    event_base_once(base, background->stop_fd, EV_READ, background_server_on_stop, base, NULL);
    background->thread = g_thread_new("server", background_server_run, base);
}

static inline void background_server_clear(struct background_server *background)
{
    eventfd_write(background->stop_fd, 1);
    g_thread_join(background->thread);
    http_server_free(background->server);
    event_base_free(background->base);
    close(background->stop_fd);
}
