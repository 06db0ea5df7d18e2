#include "sandbox/gateway/stream.h"

#include <linux/sockios.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "lib/base/cleanup.h"

#define CHUNK_SIZE (128 * 1024)

/* Bytes are looked at first, and only those that the other end took are then taken. */
static void pass_on(struct stream_end *from, struct stream_end *to)
{
    char chunk[CHUNK_SIZE];
    while (!from->is_drained && !to->is_full && !to->is_broken) {
        ssize_t size = recv(from->watch.fd, chunk, sizeof chunk, MSG_PEEK);
        if (size < 0 && errno == EAGAIN) {
            return;
        }
        if (size <= 0) {
            from->is_drained = true;
            from->is_broken |= size < 0;
            if (!from->is_broken) {
                shutdown(to->watch.fd, SHUT_WR);
            }
            return;
        }
        ssize_t sent = send(to->watch.fd, chunk, (size_t)size, MSG_NOSIGNAL);
        to->is_full = sent < size;
        to->is_broken = sent < 0 && errno != EAGAIN;
        if (sent > 0) {
            recv(from->watch.fd, chunk, (size_t)sent, MSG_TRUNC);
        }
    }
}

void stream_pump(struct stream_end *end, struct stream_end *other, uint32_t events)
{
    end->is_full &= !(events & EPOLLOUT);
    pass_on(other, end);
    pass_on(end, other);
    /* What it sent before it broke is still passed on. */
    end->is_broken |= (events & EPOLLERR) != 0;
}

static bool is_empty(const struct stream_end *end, unsigned long queue)
{
    int size = 0;
    return end->is_broken || ioctl(end->watch.fd, queue, &size) < 0 || size == 0;
}

/* A closed socket gives up on a slow reader, so it stays open until all is acknowledged. */
bool stream_is_over(const struct stream_end *end, const struct stream_end *other)
{
    unsigned long queue = end->is_broken || other->is_broken ? SIOCOUTQNSD : SIOCOUTQ;
    return (end->is_drained || other->is_broken) && (other->is_drained || end->is_broken) &&
           is_empty(end, queue) && is_empty(other, queue);
}

void stream_close(struct stream_end *end, bool is_reset)
{
    if (is_reset && end->watch.fd >= 0) {
        setsockopt(end->watch.fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    }
    fd_close(&end->watch.fd);
}
