/* The socket stands where a child's control socket would, and each flow has a copy of it. */
#include "sandbox/init/connection.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "lib/base/array.h"
#include "lib/base/cleanup.h"

/* Left to itself a socket grows to megabytes, all of it init's memory. */
#define SOCKET_BYTES (128 * 1024)

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static bool dial(int *fd, const union address *address)
{
    *fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return *fd >= 0 && setsockopt(*fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
           setsockopt(*fd, SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BYTES}, sizeof(int)) == 0 &&
           setsockopt(*fd, SOL_SOCKET, SO_RCVBUF, &(int){SOCKET_BYTES}, sizeof(int)) == 0 &&
           (connect(*fd, &address->any, sizeof *address) == 0 || errno == EINPROGRESS);
}

static bool dial_next(struct task *task, struct error *err)
{
    const union address addresses[] = {
        {.v4 = {AF_INET, htons(task->port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)}},
        {.v6 = {AF_INET6, htons(task->port), .sin6_addr = IN6ADDR_LOOPBACK_INIT}},
    };
    while (task->addresses_tried < ARRAY_LENGTH(addresses)) {
        fd_close(&task->child.control);
        if (dial(&task->child.control, &addresses[task->addresses_tried++])) {
            return true;
        }
    }
    error_record(err, ERROR_UNAVAILABLE, "nothing listens on port %u of the sandbox", task->port);
    err->errnum = ECONNREFUSED;
    return false;
}

bool connection_start(struct task *task, const struct frame *frame, struct error *err)
{
    uint32_t port;
    if (!frame_number(frame, UINT16_MAX, &port, err)) {
        return false;
    }
    task_open(task, frame->stream);
    task->input.discards = true;
    task->port = (uint16_t)port;
    task->awaited = POLLOUT;
    return dial_next(task, err);
}

/* A socket that is given the very port that it dials connects to itself. */
static bool is_connected(int fd)
{
    union address ours = {0};
    union address theirs = {0};
    return getpeername(fd, &theirs.any, &(socklen_t){sizeof theirs}) == 0 &&
           getsockname(fd, &ours.any, &(socklen_t){sizeof ours}) == 0 &&
           ours.v4.sin_port != theirs.v4.sin_port;
}

static void greet(struct task *task, struct channel *channel)
{
    struct error failure;
    if (!is_connected(task->child.control)) {
        if (!dial_next(task, &failure)) {
            task_report_done(task, &failure, channel);
        }
        return;
    }
    task->awaited = 0;
    task->input.fd = fcntl(task->child.control, F_DUPFD_CLOEXEC, 0);
    task->outputs[0].fd = fcntl(task->child.control, F_DUPFD_CLOEXEC, 0);
    if (task->input.fd < 0 || task->outputs[0].fd < 0) {
        error_record_errno(&failure, "connect to port %u", task->port);
        task_report_done(task, &failure, channel);
    } else {
        channel_send_number(channel, FRAME_STARTED, task->id, 0);
    }
}

static bool steer(struct task *task, const struct frame *frame, struct error *err)
{
    task->over = true;
    return frame->type == FRAME_KILL ||
           error_set(err, ERROR_INVALID, "a connection takes no frame of type %u", frame->type);
}

static void pump(struct task *task, struct outflow *output, size_t share, struct channel *channel)
{
    if (outflow_read(output, channel, share) == share || output->credit == 0 || errno == EAGAIN) {
        return;
    }
    if (errno == 0) {
        outflow_end(output, channel);
        return;
    }
    struct error failure;
    error_record_errno(&failure, "read from port %u", task->port);
    failure.kind = ERROR_UNAVAILABLE;
    task_report_done(task, &failure, channel);
}

static bool advance(struct task *task, struct channel *channel, struct error *err)
{
    (void)err;
    bool is_input_over = !task->awaited && task->input.fd < 0;
    if (is_input_over && task->child.control >= 0) {
        shutdown(task->child.control, SHUT_WR);
        fd_close(&task->child.control);
    }
    if (task->over || (is_input_over && task->outputs[0].fd < 0)) {
        task_report_done(task, NULL, channel);
    }
    return true;
}

const struct task_kind connection_kind = {REACH_CHILD, false, steer, greet, pump, advance};
