/* mayfly serve: a dispatcher and a worker in one process, on a private Redis and a folder. */
#include <string.h>

#include "cli/commands.h"
#include "cli/daemon.h"
#include "cli/data_folder.h"
#include "cli/options.h"
#include "cli/private_redis.h"
#include "lib/base/cleanup.h"
#include "worker/scope.h"

#define DEFAULT_DATA "/var/lib/mayfly"

/* Redis's part of the memory that is not promised to jobs. Once it is full, submits get a 503. */
#define REDIS_SHARE_OF_MEMORY 8

struct server {
    struct daemon daemon;
    struct data_folder folder;
    struct private_redis redis;
    struct event *redis_exit;
    char *key, *secrets_key, *metrics_key;
};

static void server_clear(struct server *server)
{
    g_clear_pointer(&server->redis_exit, event_free);
    daemon_clear(&server->daemon);
    private_redis_stop(&server->redis);
    if (server->folder.path) {
        data_folder_close(&server->folder);
    }
    g_free(server->key);
    g_free(server->secrets_key);
    g_free(server->metrics_key);
}

static void on_redis_exit(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    const struct server *server = context;
    log_error("redis-server has exited; see %s/private/redis/log", server->folder.path);
    /* Nothing can be reported any more, and sandboxes die with this process. */
    _exit(EXIT_FAILURE);
}

/* Unless the setting is given, it is the data folder's key of that name, which *owned then holds.
 */
static bool find_key(const struct server *server, const char *name, const char **setting,
                     char **owned, struct error *err)
{
    if (!*setting) {
        *setting = *owned = data_folder_key(&server->folder, name, err);
    }
    return *setting != NULL;
}

static bool prepare_as_root(struct server *server, const char *data, struct error *err)
{
    struct daemon *daemon = &server->daemon;
    struct settings *settings = &daemon->settings;
    if (!host_require_root(err) || !pem_files_read(&settings->tls, "tls", err) ||
        !data_folder_open(&server->folder, data, err)) {
        return false;
    }
    settings->worker.data = server->folder.worker_path;
    settings->worker.listen = NULL;
    if (!find_key(server, "key", &settings->api_key, &server->key, err) ||
        !find_key(server, "secrets_key", &settings->secrets_key, &server->secrets_key, err) ||
        !find_key(server, "metrics_key", &settings->metrics_key, &server->metrics_key, err) ||
        !host_open(&daemon->host, &settings->worker, err)) {
        return false;
    }
    settings->redis.url = server->redis.url;
    settings->kafka.brokers = NULL;
    int64_t memory_bytes = launcher_capacity(daemon->host.launcher).memory_bytes;
    daemon->store = data_folder_hand_over(&server->folder, daemon->host.account, err);
    return daemon->store &&
           private_redis_start(&server->redis, server->folder.redis_fd, daemon->host.account,
                               memory_bytes / REDIS_SHARE_OF_MEMORY, err);
}

/* Where a client on this machine finds the address that is listened on. */
static char *local_url(const struct settings *settings, unsigned port)
{
    const char *listen = settings->listen;
    g_autofree char *host = g_strndup(listen, (size_t)(strrchr(listen, ':') - listen));
    bool is_any = *host == '\0' || g_str_equal(host, "0.0.0.0") || g_str_equal(host, "[::]");
    return g_strdup_printf("%s://%s:%u", settings->tls.cert ? "https" : "http",
                           is_any ? "localhost" : host, port);
}

static bool start(struct server *server, struct error *err)
{
    struct daemon *daemon = &server->daemon;
    if (!account_become(daemon->host.account, err)) {
        return false;
    }
    private_redis_await(&server->redis);
    server->redis_exit =
        event_new(daemon->base, server->redis.exit_fd, EV_READ, on_redis_exit, server);
    event_add(server->redis_exit, NULL);
    if (!daemon_start_dispatcher(daemon, err)) {
        return false;
    }
    g_autofree char *url = local_url(&daemon->settings, dispatcher_port(daemon->dispatcher));
    if (!data_folder_write_client_env(&server->folder, url, daemon->settings.api_key, err) ||
        !daemon_start_worker(daemon, err)) {
        return false;
    }
    log_info("serving at %s; the key is in %s/client.env", url, server->folder.path);
    return true;
}

int command_serve(int argc, char **argv)
{
    g_autofree char *config = NULL;
    g_autofree char *data = NULL;
    g_autofree char *listen = NULL;
    const GOptionEntry options[] = {
        OPTION_TEXT("data", 0, &data, "DIR", "Keep everything here (" DEFAULT_DATA ")"),
        OPTION_TEXT("listen", 0, &listen, "HOST:PORT", "The API's address (127.0.0.1:7700)"),
        OPTION_CONFIG(&config),
        {0},
    };
    struct syntax syntax = {.summary = "Run everything on this machine. Starts as root.",
                            .options = options,
                            .is_local = true};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    scope_enter();
    CLEANUP(server_clear) struct server server = {0};
    struct error err;
    if (!daemon_init(&server.daemon, config, &err)) {
        return cli_fail(&err);
    }
    daemon_take_role(&server.daemon, "serve");
    server.daemon.settings.listen = listen ?: server.daemon.settings.listen;
    if (!prepare_as_root(&server, data ?: DEFAULT_DATA, &err) || !start(&server, &err)) {
        return daemon_fail(&server.daemon, &err);
    }
    return daemon_run(&server.daemon);
}
