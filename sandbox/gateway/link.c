#include "sandbox/gateway/link.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/uio.h>

#include "lib/base/cleanup.h"

bool link_receive(int fd, struct link_frame *frame, struct ip_packet *packet)
{
    for (ssize_t size; (size = read(fd, frame, sizeof *frame)) > 0;) {
        if ((size_t)size > sizeof frame->offload &&
            ip_parse(frame->bytes, (size_t)size - sizeof frame->offload, packet)) {
            return true;
        }
    }
    return false;
}

static void write_frame(int fd, struct virtio_net_hdr offload, void *head, size_t head_size,
                        void *rest, size_t rest_size)
{
    struct iovec parts[] = {{&offload, sizeof offload}, {head, head_size}, {rest, rest_size}};
    ssize_t ignored = writev(fd, parts, 3);
    (void)ignored;
}

/* A checksum that is left to the hardware is never looked at on the way to a local socket. */
void link_send(const struct ip_packet *packet)
{
    uint8_t header[IP_HEADER_MAX];
    size_t size = ip_frame(packet, header);
    struct virtio_net_hdr offload = {
        .flags = VIRTIO_NET_HDR_F_NEEDS_CSUM,
        .hdr_len = (uint16_t)(size + packet->header_size),
        .csum_start = (uint16_t)size,
        .csum_offset = packet->protocol == IPPROTO_TCP ? offsetof(struct tcphdr, th_sum)
                                                       : offsetof(struct udphdr, uh_sum),
    };
    /* What comes from the mirror is for the listener, which is never in a guest. */
    struct endpoint mirror = link_endpoint(LINK_MIRROR, packet->source.port);
    write_frame(endpoint_equal(&packet->source, &mirror) ? GATEWAY_TUN_FD : GATEWAY_JOB_FD, offload,
                header, size, packet->segment, packet->size);
}

void link_send_error(const struct ip_packet *packet, int errnum)
{
    uint8_t error[ICMP_ERROR_MAX];
    enum ip_obstacle obstacle = errnum == ECONNREFUSED   ? IP_NO_PORT
                                : errnum == EHOSTUNREACH ? IP_NO_HOST
                                                         : IP_NO_ROUTE;
    size_t size = ip_frame_error(packet, obstacle, error);
    write_frame(GATEWAY_JOB_FD, (struct virtio_net_hdr){0}, error, size, NULL, 0);
}

struct endpoint link_endpoint(const char *address, uint16_t port)
{
    in_addr_t native = inet_addr(address);
    return (struct endpoint){address_from_native(&native, sizeof native), port};
}

union socket_address outside_address(const struct endpoint *endpoint)
{
    union socket_address address = {
        .ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(endpoint->port)}};
    size_t size;
    const uint8_t *native = address_native(&endpoint->address, &size);
    if (address_is_ipv4(&endpoint->address)) {
        address.ipv4.sin_family = AF_INET;
        memcpy(&address.ipv4.sin_addr, native, sizeof address.ipv4.sin_addr);
    } else {
        memcpy(&address.ipv6.sin6_addr, native, sizeof address.ipv6.sin6_addr);
    }
    return address;
}

int outside_connect(int type, const union socket_address *address)
{
    int fd = socket(address->any.sa_family, type | SOCK_NONBLOCK, 0);
    if (fd >= 0 && connect(fd, &address->any, sizeof *address) < 0 && errno != EINPROGRESS) {
        fd_close(&fd);
    }
    return fd;
}
