/* The gateway's two sides: the sandbox's TUN device, and sockets on the host. */
#pragma once

#include <linux/virtio_net.h>

#include "lib/net/gateway.h"
#include "lib/net/ip.h"

struct link_frame {
    struct virtio_net_hdr offload;
    uint8_t bytes[IP_PACKET_MAX];
};

/* The next TCP or UDP packet from `fd`, in `frame`. False if it has no more. */
bool link_receive(int fd, struct link_frame *frame, struct ip_packet *packet);

/* What cannot be delivered is dropped, as on any link. */
void link_send(const struct ip_packet *packet);

/* Tells the sender of `packet` that it met this errno. */
void link_send_error(const struct ip_packet *packet, int errnum);

/* One of the LINK_ addresses of IPv4. */
struct endpoint link_endpoint(const char *address, uint16_t port);

/* A socket of the host's that does not block, and is connecting. Returns -1, with errno. */
int outside_connect(int type, const union socket_address *address);
union socket_address outside_address(const struct endpoint *endpoint);
