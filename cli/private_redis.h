/* The redis-server that `mayfly serve` keeps as a child. It syncs each write, and dies with us. */
#pragma once

#include "worker/host.h"

/*
 * Redis's server is this program under the name redis-server. Debian has that name only in a
 * package that also starts a Redis for the whole machine.
 */
#define PRIVATE_REDIS_PROGRAM "redis-check-rdb"

/* Starts zeroed. */
struct private_redis {
    GPid pid;
    int exit_fd; /* readable once it has exited */
    char url[64];
};

/* As root, before any thread. It runs as `account` in the folder, which must stay open. */
bool private_redis_start(struct private_redis *redis, int folder_fd, struct account account,
                         int64_t memory_bytes, struct error *err);

/* Blocks until it has exited or takes connections, which is before it has loaded its data. */
void private_redis_await(const struct private_redis *redis);

void private_redis_stop(struct private_redis *redis);
