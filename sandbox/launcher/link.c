#include "sandbox/launcher/link.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "lib/base/cleanup.h"
#include "lib/net/gateway.h"
#include "lib/net/ip.h"
#include "lib/net/netlink.h"
#include "sandbox/launcher/file.h"

#define LINK_NAME "eth0"
#define BACKLOG 4096

bool link_prepare(uid_t sandbox_root, struct error *err)
{
    if (mknod(TUN_NODE, S_IFCHR | 0600, TUN_DEVICE) < 0) {
        return error_from_errno(err, "make a node for the TUN device");
    }
    AUTO_CLOSE int fd =
        open("skeleton/etc/resolv.conf", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    return (fd >= 0 && fchown(fd, sandbox_root, sandbox_root) == 0 &&
            dprintf(fd, "nameserver %s\noptions edns0\n", LINK_RESOLVER) > 0) ||
           error_from_errno(err, "write the sandbox's resolv.conf");
}

/* It persists, or closing it would wait out its removal, which the namespace's end does later. */
static bool make_device(int *tun_fd, int control, int *index, struct error *err)
{
    struct ifreq device = {.ifr_name = LINK_NAME, .ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR};
    *tun_fd = open(TUN_NODE, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (*tun_fd < 0 || ioctl(*tun_fd, TUNSETIFF, &device) < 0 ||
        ioctl(*tun_fd, TUNSETOFFLOAD, TUN_F_CSUM) < 0 || ioctl(*tun_fd, TUNSETPERSIST, 1) < 0 ||
        ioctl(control, SIOCGIFINDEX, &device) < 0) {
        return error_from_errno(err,
                                "make a TUN device (modprobe tun; a container must be privileged)");
    }
    *index = device.ifr_ifindex;
    /* With the largest packets that IP has, few are needed and no datagram comes in fragments. */
    struct ifinfomsg up = {.ifi_index = *index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    struct netlink_message message = netlink_begin(RTM_SETLINK, NLM_F_ACK, &up, sizeof up);
    netlink_add(&message, IFLA_MTU, &(uint32_t){IP_PACKET_MAX}, sizeof(uint32_t));
    return netlink_ask(control, &message) || error_from_errno(err, "bring up " LINK_NAME);
}

static size_t size_of(uint8_t family)
{
    return family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

/* To the addresses whose first `bits`, 0 or 1, are those of `lead`. Sets errno. */
static bool add_route(int control, int index, uint8_t family, uint8_t bits, uint8_t lead)
{
    struct rtmsg route = {.rtm_family = family,
                          .rtm_dst_len = bits,
                          .rtm_table = RT_TABLE_MAIN,
                          .rtm_protocol = RTPROT_STATIC,
                          .rtm_scope = RT_SCOPE_LINK,
                          .rtm_type = RTN_UNICAST};
    struct netlink_message message =
        netlink_begin(RTM_NEWROUTE, NLM_F_ACK | NLM_F_CREATE, &route, sizeof route);
    netlink_add(&message, RTA_DST, (uint8_t[sizeof(struct in6_addr)]){lead}, size_of(family));
    netlink_add(&message, RTA_OIF, &index, sizeof index);
    return netlink_ask(control, &message);
}

/* And the route to all others, which runsc takes only in halves as it has no router. Sets errno. */
static bool add_address(int control, int index, uint8_t family, const char *text, bool in_halves)
{
    const int flags = NLM_F_ACK | NLM_F_CREATE;
    uint8_t bytes[sizeof(struct in6_addr)];
    size_t size = size_of(family);
    inet_pton(family, text, bytes);
    struct ifaddrmsg address = {.ifa_family = family,
                                .ifa_prefixlen = (uint8_t)(size * 8),
                                .ifa_flags = IFA_F_NODAD,
                                .ifa_index = (uint32_t)index};
    struct netlink_message first = netlink_begin(RTM_NEWADDR, flags, &address, sizeof address);
    netlink_add(&first, IFA_LOCAL, bytes, size);
    return netlink_ask(control, &first) && add_route(control, index, family, in_halves, 0) &&
           (!in_halves || add_route(control, index, family, 1, 0x80));
}

bool link_listen(int *fd, struct error *err)
{
    union socket_address address = {.ipv4 = {.sin_family = AF_INET,
                                             .sin_port = htons(LINK_LISTENER_PORT),
                                             .sin_addr = {inet_addr(LINK_IPV4)}}};
    *fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return (*fd >= 0 && bind(*fd, &address.any, sizeof address) == 0 &&
            listen(*fd, BACKLOG) == 0) ||
           error_from_errno(err, "listen on " LINK_NAME);
}

static bool make_link(int *tun_fd, bool in_halves, struct error *err)
{
    AUTO_CLOSE int control = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (control < 0) {
        return error_from_errno(err, "open the sandbox's routing table");
    }
    int index;
    if (!make_device(tun_fd, control, &index, err)) {
        return false;
    }
    /* These two say that the kernel has no IPv6, and that it is turned off. */
    if (!add_address(control, index, AF_INET, LINK_IPV4, in_halves) ||
        (!add_address(control, index, AF_INET6, LINK_IPV6, in_halves) && errno != EOPNOTSUPP &&
         errno != EACCES)) {
        return error_from_errno(err, "give " LINK_NAME " its addresses");
    }
    return true;
}

bool link_make(int *tun_fd, struct error *err)
{
    return make_link(tun_fd, false, err);
}

bool link_make_for_runsc(int *tun_fd, struct error *err)
{
    return make_link(tun_fd, true, err);
}
