/* A sandbox's one interface besides loopback: a TUN device that every route leads to. */
#pragma once

#include <sys/sysmacros.h>
#include <sys/types.h>

#include "lib/base/error.h"

#define TUN_NODE "tun"
#define TUN_DEVICE makedev(10, 200)

/* In the keeper's folder, once: the device node, and the skeleton's /etc/resolv.conf. */
bool link_prepare(uid_t sandbox_root, struct error *err);

/*
 * Both in the sandbox's network namespace, as the host's root. The device goes with that namespace,
 * and leads nowhere but to *tun_fd. The caller closes the descriptor, also after a failure.
 */
bool link_make(int *tun_fd, struct error *err);
bool link_listen(int *fd, struct error *err);

/* As link_make(), with TUN_NODE in the working directory, and routes in a form that runsc takes. */
bool link_make_for_runsc(int *tun_fd, struct error *err);
