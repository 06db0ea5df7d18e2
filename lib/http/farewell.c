#include "lib/http/farewell.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"

#define LINGER_MS (10 * SECOND_MS)

struct farewell {
    GQueue *queue;
    GList link;
    int fd;
    struct event_base *base;
    struct event *ready;
    GString *unsent;
    int64_t deadline_ms;
};

static void farewell_free(struct farewell *farewell)
{
    g_queue_unlink(farewell->queue, &farewell->link);
    event_free(farewell->ready);
    fd_close(&farewell->fd);
    g_string_free(farewell->unsent, TRUE);
    g_free(farewell);
}

static bool send_some(struct farewell *farewell)
{
    GString *unsent = farewell->unsent;
    if (unsent->len == 0) {
        return true;
    }
    ssize_t count = send(farewell->fd, unsent->str, unsent->len, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0) {
        return errno == EAGAIN;
    }
    g_string_erase(unsent, 0, count);
    return unsent->len > 0 || shutdown(farewell->fd, SHUT_WR) == 0;
}

static bool discard_some(const struct farewell *farewell)
{
    char ignored[64 * KIB];
    ssize_t count = recv(farewell->fd, ignored, sizeof ignored, MSG_DONTWAIT);
    return count > 0 || (count < 0 && errno == EAGAIN);
}

static void on_ready(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct farewell *farewell = context;
    int64_t left_ms = farewell->deadline_ms - clock_boot_ms();
    if (left_ms <= 0 || !send_some(farewell) || !discard_some(farewell)) {
        farewell_free(farewell);
        return;
    }
    short awaited = farewell->unsent->len > 0 ? EV_READ | EV_WRITE : EV_READ;
    struct timeval left = clock_interval(left_ms);
    event_assign(farewell->ready, farewell->base, farewell->fd, awaited, on_ready, farewell);
    event_add(farewell->ready, &left);
}

void farewell_start(GQueue *farewells, struct event_base *base, int fd, GString *reply)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0) {
        g_string_free(reply, TRUE);
        return;
    }
    struct farewell *farewell = g_new(struct farewell, 1);
    *farewell = (struct farewell){
        .queue = farewells,
        .link = {.data = farewell},
        .fd = copy,
        .base = base,
        .ready = event_new(base, copy, 0, on_ready, farewell),
        .unsent = reply,
        .deadline_ms = clock_boot_ms() + LINGER_MS,
    };
    g_queue_push_tail_link(farewells, &farewell->link);
    on_ready(copy, 0, farewell);
}

void farewell_trim(GQueue *farewells, unsigned count)
{
    while (farewells->length > count) {
        farewell_free(g_queue_peek_head(farewells));
    }
}
