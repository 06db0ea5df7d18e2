/* A sandbox's one interface besides loopback: a TUN device that every route leads to. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

/* In the keeper's folder, once: the device node, and the skeleton's /etc/resolv.conf. */
bool link_prepare(uid_t sandbox_root, struct error *err);

/*
 * Both in the sandbox's network namespace, as the host's root. The device goes with that namespace,
 * and leads nowhere but to *tun_fd. The caller closes the descriptor, also after a failure.
 */
bool link_make(int *tun_fd, struct error *err);
bool link_listen(int *fd, struct error *err);
