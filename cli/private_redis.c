#include "cli/private_redis.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define SOCKET_NAME "socket"
#define POLL_MS 5

struct placement {
    int folder_fd;
    struct account account;
};

static void enter_child(void *context)
{
    const struct placement *placement = context;
    /* A session of its own, so that Ctrl-C does not end it before the last results are in. */
    if (setsid() < 0 || fchdir(placement->folder_fd) != 0 ||
        !account_become(placement->account, &(struct error){0}) ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) != 0) {
        _exit(EXIT_FAILURE);
    }
}

bool private_redis_start(struct private_redis *redis, int folder_fd, struct account account,
                         int64_t memory_bytes, struct error *err)
{
    g_autofree char *memory = g_strdup_printf("%" PRId64, memory_bytes);
    /* clang-format off */
    const char *argv[] = {
        PRIVATE_REDIS_PROGRAM,
        "redis-server",
        "--port", "0",
        "--unixsocket", SOCKET_NAME,
        "--unixsocketperm", "600",
        "--appendonly", "yes",
        "--appendfsync", "always",
        "--save", "",
        "--maxmemory", memory,
        "--maxmemory-policy", "noeviction",
        "--loglevel", "warning",
        "--logfile", "log",
        NULL,
    };
    /* clang-format on */
    unlinkat(folder_fd, SOCKET_NAME, 0);
    g_autoptr(GError) cause = NULL;
    GSpawnFlags how = G_SPAWN_SEARCH_PATH | G_SPAWN_FILE_AND_ARGV_ZERO | G_SPAWN_DO_NOT_REAP_CHILD;
    if (!g_spawn_async(NULL, (char **)argv, (char *[]){NULL}, how, enter_child,
                       &(struct placement){folder_fd, account}, &redis->pid, &cause)) {
        return error_set(err, ERROR_SYSTEM, "%s; install redis-tools 7 or later", cause->message);
    }
    /* The folder's own path is closed to the account, and may be too long for a socket's. */
    g_snprintf(redis->url, sizeof redis->url, "unix:///proc/self/fd/%d/" SOCKET_NAME, folder_fd);
    redis->exit_fd = pidfd_open(redis->pid, 0);
    return redis->exit_fd >= 0 || error_from_errno(err, "watch redis-server");
}

void private_redis_await(const struct private_redis *redis)
{
    while (access(redis->url + strlen("unix://"), F_OK) != 0 &&
           poll(&(struct pollfd){redis->exit_fd, POLLIN, 0}, 1, POLL_MS) <= 0) {
    }
}

void private_redis_stop(struct private_redis *redis)
{
    if (redis->pid > 0) {
        kill(redis->pid, SIGTERM);
        waitpid(redis->pid, NULL, 0);
        close(redis->exit_fd);
    }
}
