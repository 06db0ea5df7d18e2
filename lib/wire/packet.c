#include "lib/wire/packet.h"

#include <string.h>
#include <sys/socket.h>

#include "lib/base/cleanup.h"

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

bool packet_pair(int *one, int *other, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        return error_from_errno(err, "make a socket pair");
    }
    *one = ends[0];
    *other = ends[1];
    return true;
}

static ssize_t send_message(int socket, const void *data, size_t size, int fd)
{
    union control control = {.space = {0}};
    struct iovec body = {(void *)data, size};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    if (fd >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof fd);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.space + CMSG_LEN(0), &fd, sizeof fd);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
}

ssize_t packet_write(int socket, const void *data, size_t size, int fd)
{
    return fd >= 0 ? send_message(socket, data, size, fd) : write(socket, data, size);
}

bool packet_send(int socket, const void *data, size_t size, int fd, struct error *err)
{
    if (send_message(socket, data, size, fd) < 0) {
        errno = errno == ECONNRESET ? EPIPE : errno;
        return error_from_errno(err, "send a message");
    }
    return true;
}

static ssize_t receive_message(int socket, void *data, size_t size, int *fd, int *flags)
{
    union control control = {.space = {0}};
    struct iovec body = {data, size};
    /* With room for just one descriptor, the kernel drops any more. */
    struct msghdr message = {.msg_iov = &body,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = fd ? CMSG_LEN(sizeof(int)) : 0};
    ssize_t count;
    do {
        /* A peer that left with mail unread causes one reset, ahead of its own last messages. */
        count = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    } while (count < 0 && (errno == EINTR || errno == ECONNRESET));
    if (count >= 0 && fd && control.header.cmsg_type == SCM_RIGHTS) {
        memcpy(fd, control.space + CMSG_LEN(0), sizeof *fd);
    }
    *flags = message.msg_flags;
    return count;
}

ssize_t packet_read(int socket, void *data, size_t size, int *fd)
{
    *fd = -1;
    return receive_message(socket, data, size, fd, &(int){0});
}

bool packet_receive(int socket, void *data, size_t size, int *fd, struct error *err)
{
    AUTO_CLOSE int received = -1;
    int flags;
    ssize_t count = receive_message(socket, data, size, fd ? &received : NULL, &flags);
    if (count <= 0) {
        errno = count == 0 ? EPIPE : errno;
        return error_from_errno(err, "receive a message");
    }
    if ((size_t)count != size || (flags & MSG_TRUNC)) {
        return error_set(err, ERROR_INVALID, "a message has the wrong size");
    }
    if (fd && (flags & MSG_CTRUNC)) {
        return error_set(err, ERROR_SYSTEM, "a descriptor was lost: are too many files open?");
    }
    if (fd) {
        *fd = fd_steal(&received);
    }
    return true;
}
