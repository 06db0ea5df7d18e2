/*
 * On the line, a frame's stream is a route. FRAME_DATA is one packet or some bytes, and
 * FRAME_CONNECT opens another route, whose far end goes with this one's next packet.
 */
#include "lib/wire/ferry.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/base/cleanup.h"
#include "lib/wire/packet.h"

#define WINDOW ((size_t)512 * 1024)
#define PACKET_MAX (FRAME_DATA_MAX + 64) /* the largest of IP, with a TUN device's header */
#define LINE_READ_SIZE ((size_t)256 * 1024)
#define READS_AT_ONCE 16

/* In a route's queue, before so many bytes. */
struct parcel {
    size_t size;
    int fd;
};

static const struct route no_route = {.fd = -1, .enclosure = -1};

/* Takes `fd`. */
static struct route *open_route(struct ferry *ferry, uint32_t id, int fd, enum cargo cargo,
                                struct error *err)
{
    for (struct route *route = ferry->routes; route < ferry->routes + FERRY_ROUTES_MAX; route++) {
        if (route->fd < 0) {
            fcntl(fd, F_SETFL, O_NONBLOCK);
            *route = (struct route){.fd = fd, .id = id, .cargo = cargo, .enclosure = -1};
            return route;
        }
    }
    close(fd);
    error_record(err, ERROR_INVALID, "a ferry has %d routes at most", FERRY_ROUTES_MAX);
    return NULL;
}

static struct parcel first_parcel(const struct route *route)
{
    struct parcel parcel;
    memcpy(&parcel, buffer_bytes(&route->queue), sizeof parcel);
    return parcel;
}

/* Takes `count` bytes of the first parcel off the queue, and its descriptor. */
static void unload(struct route *route, size_t count)
{
    struct parcel parcel = first_parcel(route);
    fd_close(&parcel.fd);
    parcel.size -= count;
    count += parcel.size == 0 ? sizeof parcel : 0;
    buffer_consume(&route->queue, count);
    route->owed += count;
    if (parcel.size > 0) {
        memcpy(route->queue.memory + route->queue.start, &parcel, sizeof parcel);
    }
}

static void close_route(struct route *route)
{
    while (buffer_size(&route->queue) > 0) {
        unload(route, first_parcel(route).size);
    }
    buffer_clear(&route->queue);
    fd_close(&route->fd);
    fd_close(&route->enclosure);
    *route = no_route;
}

void ferry_init(struct ferry *ferry, enum ferry_shore shore, int line_fd, int socket)
{
    /* One shore's routes have the even ids. */
    *ferry = (struct ferry){.line = {.fd = line_fd, .payload_max = PACKET_MAX}, .last_id = shore};
    for (size_t i = 0; i < FERRY_ROUTES_MAX; i++) {
        ferry->routes[i] = no_route;
    }
    open_route(ferry, 0, socket, CARGO_PACKETS, &(struct error){0});
    /* A guest's port reads as closed until the host has opened it, but a write waits for that. */
    struct buffer *unsent = &ferry->line.unsent;
    channel_send_number(&ferry->line, FRAME_CREDIT, 0, 0);
    ssize_t count = write(line_fd, buffer_bytes(unsent), buffer_size(unsent));
    buffer_consume(unsent, count > 0 ? (size_t)count : 0);
    fcntl(line_fd, F_SETFL, O_NONBLOCK);
}

void ferry_clear(struct ferry *ferry)
{
    for (size_t i = 0; i < FERRY_ROUTES_MAX; i++) {
        close_route(&ferry->routes[i]);
    }
    channel_clear(&ferry->line);
}

/* What its reader refuses is dropped: a reader that has gone may have left last words to read. */
static void deliver(struct ferry *ferry, struct route *route)
{
    while (buffer_size(&route->queue) > 0) {
        struct parcel parcel = first_parcel(route);
        const uint8_t *bytes = buffer_bytes(&route->queue) + sizeof parcel;
        ssize_t count = packet_write(route->fd, bytes, parcel.size, parcel.fd);
        if (count < 0 && errno == EAGAIN) {
            break;
        }
        unload(route, count > 0 ? (size_t)count : parcel.size);
    }
    if (route->owed >= WINDOW / 4) {
        channel_send_number(&ferry->line, FRAME_CREDIT, route->id, (uint32_t)route->owed);
        route->owed = 0;
    }
    if (route->is_ended && buffer_size(&route->queue) == 0) {
        close_route(route);
    }
}

static enum cargo cargo_of(int fd)
{
    int type;
    if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) < 0) {
        return CARGO_DEVICE;
    }
    return type == SOCK_STREAM ? CARGO_BYTES : CARGO_PACKETS;
}

static bool embark(struct ferry *ferry, const struct route *carrier, int fd, struct error *err)
{
    ferry->last_id += 2;
    const struct route *route = open_route(ferry, ferry->last_id, fd, cargo_of(fd), err);
    if (route) {
        channel_send_number(&ferry->line, FRAME_CONNECT, carrier->id,
                            route->id * 2 + (route->cargo == CARGO_BYTES));
    }
    return route != NULL;
}

static bool may_collect(const struct route *route)
{
    return route->fd >= 0 && !route->is_ended && route->uncredited < WINDOW;
}

static bool collect(struct ferry *ferry, struct route *route, struct error *err)
{
    uint8_t bytes[PACKET_MAX];
    for (int reads = 0; reads < READS_AT_ONCE && may_collect(route); reads++) {
        int fd = -1;
        ssize_t count = route->cargo == CARGO_PACKETS
                            ? packet_read(route->fd, bytes, sizeof bytes, &fd)
                            : read(route->fd, bytes, sizeof bytes);
        if (count < 0 && errno == EAGAIN) {
            break;
        }
        if (count <= 0) {
            channel_send(&ferry->line, FRAME_END, route->id, NULL, 0);
            close_route(route);
            break;
        }
        if (fd >= 0 && !embark(ferry, route, fd, err)) {
            return false;
        }
        channel_send(&ferry->line, FRAME_DATA, route->id, bytes, (size_t)count);
        route->uncredited += sizeof(struct parcel) + (size_t)count;
    }
    return true;
}

static struct route *find_route(struct ferry *ferry, uint32_t id)
{
    for (struct route *route = ferry->routes; route < ferry->routes + FERRY_ROUTES_MAX; route++) {
        if (route->fd >= 0 && route->id == id) {
            return route;
        }
    }
    return NULL;
}

/* With no `carrier` left to take its far end, the new route closes as any other does. */
static bool disembark(struct ferry *ferry, struct route *carrier, const struct frame *frame,
                      struct error *err)
{
    uint32_t number;
    if (!frame_number(frame, UINT32_MAX, &number, err)) {
        return false;
    }
    bool is_bytes = number % 2;
    int ends[2];
    if (socketpair(AF_UNIX, (is_bytes ? SOCK_STREAM : SOCK_SEQPACKET) | SOCK_CLOEXEC, 0, ends) <
        0) {
        return error_from_errno(err, "make a socket pair");
    }
    AUTO_CLOSE int far_end = ends[1];
    if (carrier && carrier->cargo == CARGO_PACKETS && carrier->enclosure < 0) {
        carrier->enclosure = fd_steal(&far_end);
    }
    return open_route(ferry, number / 2, ends[0], is_bytes ? CARGO_BYTES : CARGO_PACKETS, err);
}

static bool load(struct route *route, const struct frame *frame, struct error *err)
{
    if (frame->size == 0 || buffer_size(&route->queue) > WINDOW) {
        return error_set(err, ERROR_INVALID, "a packet is empty, or beyond its window");
    }
    struct parcel parcel = {frame->size, fd_steal(&route->enclosure)};
    buffer_put(&route->queue, &parcel, sizeof parcel);
    buffer_put(&route->queue, frame->payload, frame->size);
    return true;
}

static bool obey(struct ferry *ferry, const struct frame *frame, struct error *err)
{
    struct route *route = find_route(ferry, frame->stream);
    uint32_t credit = 0;
    if (frame->type == FRAME_CONNECT) {
        return disembark(ferry, route, frame, err);
    }
    /* It was on its way when its route closed. */
    if (!route) {
        return true;
    }
    switch (frame->type) {
    case FRAME_DATA:
        return load(route, frame, err);
    case FRAME_END:
        route->is_ended = true;
        return true;
    case FRAME_CREDIT:
        if (!frame_number(frame, (uint32_t)route->uncredited, &credit, err)) {
            return false;
        }
        route->uncredited -= credit;
        return true;
    default:
        return error_set(err, ERROR_INVALID, "a ferry got a frame of type %u", frame->type);
    }
}

static bool read_line(struct ferry *ferry, struct error *err)
{
    struct channel *line = &ferry->line;
    ssize_t count = read(line->fd, buffer_reserve(&line->received, LINE_READ_SIZE), LINE_READ_SIZE);
    if (count <= 0) {
        errno = count == 0 ? EPIPE : errno;
        return errno == EAGAIN || error_from_errno(err, "read from the line");
    }
    buffer_commit(&line->received, (size_t)count);
    struct frame frame;
    while (channel_next(line, &frame, err)) {
        if (frame.type == 0) {
            return true;
        }
        if (!obey(ferry, &frame, err)) {
            return false;
        }
    }
    return false;
}

static bool write_line(struct channel *line, struct error *err)
{
    while (buffer_size(&line->unsent) > 0) {
        ssize_t count = write(line->fd, buffer_bytes(&line->unsent), buffer_size(&line->unsent));
        if (count <= 0) {
            return count == 0 || errno == EAGAIN || error_from_errno(err, "write to the line");
        }
        buffer_consume(&line->unsent, (size_t)count);
    }
    return true;
}

static struct pollfd watch(int fd, bool reads, const struct buffer *unsent)
{
    short events = (short)((reads ? POLLIN : 0) | (buffer_size(unsent) > 0 ? POLLOUT : 0));
    return (struct pollfd){events ? fd : -1, events, 0};
}

bool ferry_turn(struct ferry *ferry, int timeout_ms, struct error *err)
{
    struct pollfd watches[FERRY_ROUTES_MAX + 1];
    for (size_t i = 0; i < FERRY_ROUTES_MAX; i++) {
        const struct route *route = &ferry->routes[i];
        watches[i] = watch(route->fd, may_collect(route), &route->queue);
    }
    watches[FERRY_ROUTES_MAX] = watch(ferry->line.fd, true, &ferry->line.unsent);
    if (TEMP_FAILURE_RETRY(poll(watches, FERRY_ROUTES_MAX + 1, timeout_ms)) < 0) {
        return error_from_errno(err, "poll");
    }
    if ((watches[FERRY_ROUTES_MAX].revents & ~POLLOUT) && !read_line(ferry, err)) {
        return false;
    }
    for (size_t i = 0; i < FERRY_ROUTES_MAX; i++) {
        deliver(ferry, &ferry->routes[i]);
        if ((watches[i].revents & ~POLLOUT) && !collect(ferry, &ferry->routes[i], err)) {
            return false;
        }
    }
    return write_line(&ferry->line, err) &&
           (buffer_size(&ferry->line.unsent) <= 2 * WINDOW * FERRY_ROUTES_MAX ||
            error_set(err, ERROR_INVALID, "the other ferry has stopped reading"));
}
