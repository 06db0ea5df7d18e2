/* The birth of a sandbox's gateway: from a fork of its keeper to the exec of mayfly-gateway. */
#pragma once

#include "sandbox/launcher/spawn.h"

struct gateway {
    struct filter filter;
    pid_t pid; /* 0 when there is none */
    /*
     * Making and closing it take a lock of the whole host's, which must not be held by a process
     * that a job's CPU limit can stop. So the keeper does both.
     */
    int tun_fd;
};

#define GATEWAY_NONE ((struct gateway){.tun_fd = -1})

/* Once, after root_prepare(), in a keeper whose sandboxes have a network. */
bool gateway_prepare(struct gateway *gateway, const struct slot *slot, struct error *err);

/* Gives the sandbox of `init` its link, unless it has one. gateway_kill() is then due. */
bool gateway_link(struct gateway *gateway, pid_t init, struct error *err);

/*
 * The same, and blocks until the gateway runs with `worker_fd`. Unless it is -1, `guest_fd` is a
 * packet socket to the link of a guest that runs there. Both are borrowed.
 */
bool gateway_spawn(struct gateway *gateway, const struct blueprint *blueprint, pid_t init,
                   int worker_fd, int guest_fd, struct error *err);

/* Waits until it is gone, if there is one. The first leaves the link for another. */
void gateway_stop(struct gateway *gateway);
void gateway_kill(struct gateway *gateway);
