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

/*
 * Gives the sandbox of `init` its link, and blocks until the gateway runs with `worker_fd`, which
 * is borrowed. Whether or not that fails, gateway_kill() is due.
 */
bool gateway_spawn(struct gateway *gateway, const struct blueprint *blueprint, pid_t init,
                   int worker_fd, struct error *err);

/* Waits until it is gone, if there is one. */
void gateway_kill(struct gateway *gateway);
