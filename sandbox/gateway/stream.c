#include "sandbox/gateway/stream.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "lib/base/cleanup.h"

#define CHUNK_SIZE (128 * 1024)

void stream_break(struct stream_end *end, int errnum)
{
    end->is_broken = true;
    end->is_cut |= errnum != EPIPE;
}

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
            if (size < 0) {
                stream_break(from, errno);
            }
            if (!from->is_cut) {
                shutdown(to->watch.fd, SHUT_WR);
            }
            return;
        }
        ssize_t sent = send(to->watch.fd, chunk, (size_t)size, MSG_NOSIGNAL);
        to->is_full = sent < size;
        if (sent > 0) {
            recv(from->watch.fd, chunk, (size_t)sent, MSG_TRUNC);
        } else if (errno != EAGAIN) {
            stream_break(to, errno);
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

/* Whether all that `from` sent has got to the peer of `to`. If not, an event of `to` will come. */
static bool is_delivered(const struct stream_end *from, const struct stream_end *to)
{
    if (to->is_broken || !from->is_drained) {
        return to->is_broken;
    }
    /* No end of file follows whose acknowledgement could wake us, so sent has to do. */
    if (from->is_cut) {
        setsockopt(to->watch.fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){1}, sizeof(int));
        return poll(&(struct pollfd){.fd = to->watch.fd, .events = POLLOUT}, 1, 0) > 0;
    }
    int unacknowledged = 0;
    ioctl(to->watch.fd, SIOCOUTQ, &unacknowledged);
    return unacknowledged == 0;
}

/* A closed socket gives up on a slow reader, so both stay open until then. */
bool stream_is_over(const struct stream_end *end, const struct stream_end *other)
{
    return is_delivered(end, other) && is_delivered(other, end);
}

void stream_close(struct stream_end *end, bool is_reset)
{
    if (is_reset && end->watch.fd >= 0) {
        setsockopt(end->watch.fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    }
    fd_close(&end->watch.fd);
}
