#include "lib/http/handshake.h"

#include <gnutls/gnutls.h>

#include "lib/base/clock.h"
#include "lib/base/units.h"

#define HANDSHAKE_MS (10 * SECOND_MS)

struct handshake {
    struct request_home *home;
    struct MHD_Connection *mhd;
    gnutls_session_t session;
    int fd;
    struct event *ready;
    int64_t deadline_ms; /* its own, since a suspended connection does not time out */
    GQueue *queue;       /* one of the home's two; NULL once it is over */
    GList link;
};

static void move(struct handshake *handshake, GQueue *queue)
{
    if (handshake->queue) {
        g_queue_unlink(handshake->queue, &handshake->link);
    }
    handshake->queue = queue;
    if (queue) {
        g_queue_push_tail_link(queue, &handshake->link);
    }
}

static void resume(struct handshake *handshake)
{
    event_del(handshake->ready);
    move(handshake, &handshake->home->running_handshakes);
    MHD_resume_connection(handshake->mhd);
    evtimer_add(handshake->home->timer, &(struct timeval){0});
}

static void on_ready(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct handshake *handshake = context;
    if (clock_boot_ms() >= handshake->deadline_ms) {
        shutdown(fd, SHUT_RDWR);
    }
    resume(handshake);
}

static void suspend(struct handshake *handshake)
{
    move(handshake, &handshake->home->suspended_handshakes);
    MHD_suspend_connection(handshake->mhd);
    short awaited = gnutls_record_get_direction(handshake->session) ? EV_WRITE : EV_READ;
    struct timeval left = clock_interval(MAX(handshake->deadline_ms - clock_boot_ms(), 0));
    event_assign(handshake->ready, handshake->home->base, handshake->fd, awaited, on_ready,
                 handshake);
    event_add(handshake->ready, &left);
}

/* A session has no description until it has been agreed on. */
static bool is_over(const struct handshake *handshake)
{
    char *description = gnutls_session_get_desc(handshake->session);
    bool has_one = description != NULL;
    gnutls_free(description);
    return has_one;
}

struct handshake *handshake_new(struct request_home *home, struct MHD_Connection *mhd)
{
    const union MHD_ConnectionInfo *tls =
        MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    if (!tls) {
        return NULL;
    }
    struct handshake *handshake = g_new(struct handshake, 1);
    *handshake = (struct handshake){
        .home = home,
        .mhd = mhd,
        .session = tls->tls_session,
        .fd = MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        .ready = event_new(home->base, -1, 0, on_ready, handshake),
        .deadline_ms = clock_boot_ms() + HANDSHAKE_MS,
        .link = {.data = handshake},
    };
    move(handshake, &home->running_handshakes);
    return handshake;
}

void handshake_free(struct handshake *handshake)
{
    if (handshake) {
        move(handshake, NULL);
        event_free(handshake->ready);
        g_free(handshake);
    }
}

void handshakes_suspend(struct request_home *home)
{
    for (struct handshake *next; (next = g_queue_peek_head(&home->running_handshakes));) {
        if (is_over(next)) {
            move(next, NULL);
        } else {
            suspend(next);
        }
    }
}

void handshakes_resume(struct request_home *home)
{
    for (struct handshake *next; (next = g_queue_peek_head(&home->suspended_handshakes));) {
        resume(next);
    }
}
