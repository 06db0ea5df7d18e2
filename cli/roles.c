/* mayfly dispatcher and mayfly worker */
#include "cli/commands.h"
#include "cli/daemon.h"
#include "cli/options.h"
#include "lib/base/cleanup.h"
#include "state/checks.h"
#include "state/objects.h"
#include "worker/scope.h"

static bool start_dispatcher(struct daemon *daemon, struct error *err)
{
    /* A Redis that is down may yet come up, and /readyz says so meanwhile. */
    if (!settings_require(daemon->settings.api_key, "api_key", err) ||
        !pem_files_read(&daemon->settings.tls, "tls", err) ||
        (!check_redis(daemon->base, &daemon->settings, err) && err->kind != ERROR_UNAVAILABLE) ||
        !daemon_start_dispatcher(daemon, err)) {
        return false;
    }
    log_info("dispatcher listening on %s", daemon->settings.listen);
    return true;
}

static bool start_worker(struct daemon *daemon, struct error *err)
{
    return host_open(&daemon->host, &daemon->settings.worker, err) &&
           kept_file_keep_access(daemon->settings.s3.credentials, err) &&
           account_become(daemon->host.account, err) && daemon_start_worker(daemon, err);
}

static int play(const char *role, const char *summary,
                bool (*start)(struct daemon *daemon, struct error *err), int argc, char **argv)
{
    g_autofree char *config = NULL;
    const GOptionEntry options[] = {OPTION_CONFIG(&config), {0}};
    if (!cli_parse(&(struct syntax){.summary = summary, .options = options, .is_local = true},
                   &argc, argv)) {
        return EXIT_USAGE;
    }
    if (start == start_worker) {
        scope_enter();
    }
    CLEANUP(daemon_clear) struct daemon daemon = {0};
    struct error err;
    if (!daemon_init(&daemon, config, &err) || !daemon_require_fleet(&daemon, &err)) {
        return cli_fail(&err);
    }
    daemon_take_role(&daemon, role);
    daemon.store = objects_open(&daemon.settings, &err);
    return daemon.store && start(&daemon, &err) ? daemon_run(&daemon) : daemon_fail(&daemon, &err);
}

int command_dispatcher(int argc, char **argv)
{
    return play("dispatcher", "Serve a fleet's HTTP API.", start_dispatcher, argc, argv);
}

int command_worker(int argc, char **argv)
{
    return play("worker",
                "Run a fleet's jobs on this machine. Starts as root, unless its runtime is e2b.",
                start_worker, argc, argv);
}
