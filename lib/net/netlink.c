#include "lib/net/netlink.h"

#include <assert.h>
#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

static void append(struct netlink_message *message, const void *data, size_t size)
{
    size_t used = message->header.nlmsg_len - sizeof message->header;
    assert(used + size <= sizeof message->body);
    memcpy(message->body + used, data, size);
    message->header.nlmsg_len += (uint32_t)NLMSG_ALIGN(size);
}

struct netlink_message netlink_begin(int type, int flags, const void *fixed, size_t size)
{
    struct netlink_message message = {.header = {.nlmsg_len = sizeof message.header,
                                                 .nlmsg_type = (uint16_t)type,
                                                 .nlmsg_flags = (uint16_t)(flags | NLM_F_REQUEST)}};
    append(&message, fixed, size);
    return message;
}

void netlink_add(struct netlink_message *message, int attribute, const void *data, size_t size)
{
    struct rtattr header = {(uint16_t)RTA_LENGTH(size), (uint16_t)attribute};
    append(message, &header, sizeof header);
    append(message, data, size);
}

bool netlink_ask(int socket, struct netlink_message *message)
{
    if (send(socket, message, message->header.nlmsg_len, 0) < 0 ||
        recv(socket, message, sizeof *message, 0) < 0) {
        return false;
    }
    const struct nlmsgerr *verdict = NLMSG_DATA(&message->header);
    errno = message->header.nlmsg_type == NLMSG_ERROR ? -verdict->error : 0;
    return errno == 0;
}
