/* A server and a raw socket on one thread, so that a test plays both the client and the handler. */
#pragma once

#include <arpa/inet.h>
#include <netinet/tcp.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/http/server.h"
#include "tests/unit/expect.h"

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)

struct rig {
    struct event_base *base;
    struct http_server *server;

    int fd;
    GString *heard;
    bool ended;

    struct http_request *request; /* the latest, until the test takes it */
    GString *calls;               /* a letter for each callback, in capitals if it had an error */
    GString *body;
    struct error err;
};

static inline void rig_turn(struct rig *rig)
{
    event_base_loop(rig->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    char buffer[16 * KIB];
    ssize_t count = recv(rig->fd, buffer, sizeof buffer, MSG_DONTWAIT);
    g_string_append_len(rig->heard, buffer, MAX(count, 0));
    rig->ended |= count == 0 || (count < 0 && errno != EAGAIN);
}

#define run_until(rig, condition)                                             \
    for (int64_t deadline = clock_boot_ms() + 5 * SECOND_MS; !(condition);) { \
        assert_true(clock_boot_ms() < deadline);                              \
        rig_turn(rig);                                                        \
    }

#define await_text(rig, text) run_until(rig, strstr((rig)->heard->str, text))
#define await_calls(rig, letters) run_until(rig, g_str_equal((rig)->calls->str, letters))

/* Lets all that can happen do so. */
static inline void rig_settle(struct rig *rig)
{
    for (int i = 0; i < 50; i++) {
        rig_turn(rig);
    }
}

static inline void rig_connect(struct rig *rig)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(http_server_port(rig->server)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    fd_close(&rig->fd);
    rig->fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(rig->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    assert_int_equal(connect(rig->fd, (struct sockaddr *)&address, sizeof address), 0);
    g_string_truncate(rig->heard, 0);
    rig->ended = false;
}

/* Sends what the socket takes now. */
static inline size_t rig_offer(struct rig *rig, const char *data, size_t size)
{
    ssize_t count = send(rig->fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    assert_true(count >= 0 || errno == EAGAIN);
    return (size_t)MAX(count, 0);
}

static inline void rig_say(struct rig *rig, const char *text)
{
    run_until(rig, *(text += rig_offer(rig, text, strlen(text))) == '\0');
}

static inline struct http_request *rig_ask(struct rig *rig, const char *text)
{
    rig_say(rig, text);
    run_until(rig, rig->request);
    return g_steal_pointer(&rig->request);
}

static inline void rig_on_request(struct http_request *request, void *context)
{
    struct rig *rig = context;
    if (g_str_equal(http_request_path(request), "/ping")) {
        http_request_reply(request, 200, NULL, "pong", 4);
    } else {
        rig->request = request;
    }
}

static inline void rig_note(struct rig *rig, char letter, const struct error *err)
{
    g_string_append_c(rig->calls, err ? g_ascii_toupper(letter) : letter);
    rig->err = err ? *err : (struct error){0};
}

static inline void rig_on_read(struct http_request *request, GBytes *bytes, const struct error *err,
                               void *context)
{
    (void)request;
    struct rig *rig = context;
    rig_note(rig, 'r', err);
    g_string_truncate(rig->body, 0);
    if (bytes) {
        g_string_append_len(rig->body, g_bytes_get_data(bytes, NULL),
                            (gssize)g_bytes_get_size(bytes));
    }
}

static inline void rig_on_pull(struct http_request *request, const struct error *err, void *rig)
{
    (void)request;
    rig_note(rig, 'p', err);
}

static inline void rig_on_close(struct http_request *request, void *rig)
{
    (void)request;
    rig_note(rig, 'c', NULL);
}

static inline void rig_restart(struct rig *rig, struct http_server_options options)
{
    struct error err;
    options.listen = "127.0.0.1:0";
    options.handler = rig_on_request;
    options.context = rig;
    http_server_free(rig->server);
    assert_ok(rig->server = http_server_new(rig->base, &options, &err));
    rig_connect(rig);
}

static inline int rig_set_up(void **state)
{
    struct rig *rig = *state = g_new(struct rig, 1);
    *rig = (struct rig){.base = event_base_new(),
                        .fd = -1,
                        .heard = g_string_new(""),
                        .calls = g_string_new(""),
                        .body = g_string_new("")};
    rig_restart(rig, (struct http_server_options){0});
    return 0;
}

static inline int rig_tear_down(void **state)
{
    g_autofree struct rig *rig = *state;
    http_server_free(rig->server);
    event_base_free(rig->base);
    fd_close(&rig->fd);
    g_string_free(rig->heard, TRUE);
    g_string_free(rig->calls, TRUE);
    g_string_free(rig->body, TRUE);
    return 0;
}
