/* One question to the kernel's routing tables, and its answer. */
#pragma once

#include <linux/rtnetlink.h>
#include <stdbool.h>
#include <stddef.h>

struct netlink_message {
    struct nlmsghdr header;
    char body[1024];
};

/* `fixed` is the struct that such a message starts with. */
struct netlink_message netlink_begin(int type, int flags, const void *fixed, size_t size);
void netlink_add(struct netlink_message *message, int attribute, const void *data, size_t size);

/* Puts the answer in the question's place. Sets errno if the kernel refuses. */
bool netlink_ask(int socket, struct netlink_message *message);
