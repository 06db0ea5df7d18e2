/* mayfly doctor: tries what the daemons and the client would do, and names each remedy. */
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/daemon.h"
#include "cli/options.h"
#include "cli/private_redis.h"
#include "cli/terminal.h"
#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "state/checks.h"
#include "state/objects.h"
#include "worker/sandbox/check.h"
#include "worker/scope.h"

/* A finding that is good leaves its words in err->message too. */
static bool good(struct error *finding, const char *words)
{
    g_strlcpy(finding->message, words, sizeof finding->message);
    return true;
}

/* The path, or else the ancestor on whose filesystem it would be made. */
static char *nearest_folder(const char *path)
{
    char *folder = g_canonicalize_filename(path, NULL);
    while (!g_file_test(folder, G_FILE_TEST_IS_DIR)) {
        g_autofree char *missing = folder;
        folder = g_path_get_dirname(missing);
    }
    return folder;
}

static bool examine_on_host(struct daemon *daemon, enum runtime runtime,
                            bool (*examine)(struct launcher *launcher, struct error *finding),
                            struct error *finding)
{
    if (!host_require_root(finding)) {
        return false;
    }
    /* A folder of its own, since a running worker holds worker.data. */
    struct worker_settings settings = daemon->settings.worker;
    g_autofree char *parent = nearest_folder(settings.data);
    g_autofree char *folder = g_build_filename(parent, "mayfly-doctor-XXXXXX", NULL);
    if (!g_mkdtemp_full(folder, 0755)) {
        return error_from_errno(finding, "make a folder in %s", parent);
    }
    settings.data = folder;
    settings.runtimes = RUNTIME_BIT(runtime);
    bool is_good =
        host_open(&daemon->host, &settings, finding) && examine(daemon->host.launcher, finding);
    host_close(&daemon->host);
    g_spawn_sync(NULL, (char *[]){"/bin/rm", "-rf", "--one-file-system", folder, NULL}, NULL, 0,
                 NULL, NULL, NULL, NULL, NULL, NULL);
    return is_good;
}

static bool name_cgroups(struct launcher *launcher, struct error *finding)
{
    g_autofree char *words =
        g_strconcat("one ran with every limit, under ", launcher_cgroup_version(launcher), NULL);
    return good(finding, words);
}

static bool examine_sandbox(struct daemon *daemon, struct error *finding)
{
    return examine_on_host(daemon, RUNTIME_NAMESPACE, name_cgroups, finding);
}

/* Opening the host launches it. */
static bool examine_runtime(struct daemon *daemon, enum runtime runtime, const char *words,
                            struct error *finding)
{
    if (!(daemon->settings.worker.runtimes & RUNTIME_BIT(runtime))) {
        return good(finding, "not in worker.runtimes");
    }
    return examine_on_host(daemon, runtime, name_cgroups, finding) && good(finding, words);
}

static bool examine_gvisor(struct daemon *daemon, struct error *finding)
{
    return examine_runtime(daemon, RUNTIME_GVISOR, "runsc ran a command", finding);
}

static bool examine_microvm(struct daemon *daemon, struct error *finding)
{
    bool emulates = daemon->settings.worker.microvm.accelerator == ACCELERATOR_EMULATION;
    return examine_runtime(
        daemon, RUNTIME_MICROVM,
        emulates ? "a guest ran a command, emulated" : "a guest ran a command, with KVM", finding);
}

static bool examine_e2b(struct daemon *daemon, struct error *finding)
{
    if (!settings_are_hosted(&daemon->settings.worker)) {
        return good(finding, "not in worker.runtimes");
    }
    CLEANUP(host_close) struct host host = {0};
    if (!host_open(&host, &daemon->settings.worker, finding)) {
        return false;
    }
    const struct rental_terms *usual = &host.hosted->usual;
    g_autofree char *words =
        g_strdup_printf("a hosted sandbox ran a command; it has cpu %d, memory %s and disk %s",
                        (int)usual->cores, units_format_size(usual->memory_mib * MIB).text,
                        units_format_size(usual->disk_mib * MIB).text);
    return good(finding, words);
}

/* In an empty network namespace, where the trial can disturb nothing. */
static bool examine_network(struct daemon *daemon, struct error *finding)
{
    AUTO_CLOSE int hosts = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    if (!host_require_root(finding)) {
        return false;
    }
    if (hosts < 0 || unshare(CLONE_NEWNET) < 0) {
        return error_from_errno(finding, "make a network namespace");
    }
    bool is_good = examine_on_host(daemon, RUNTIME_NAMESPACE, sandbox_check_network, finding) &&
                   good(finding, "a sandbox reached its gateway");
    return (setns(hosts, CLONE_NEWNET) == 0 ||
            error_from_errno(finding, "return to the host's network")) &&
           is_good;
}

static bool examine_program(const char *name, const char *package, struct error *finding)
{
    g_autofree char *path = g_find_program_in_path(name);
    return path ? good(finding, path)
                : error_set(finding, ERROR_NOT_FOUND, "%s is not on PATH; install the package %s",
                            name, package);
}

static bool examine_mmdebstrap(struct daemon *daemon, struct error *finding)
{
    const char *archive = daemon->settings.worker.base_tar;
    return archive && g_file_test(archive, G_FILE_TEST_IS_REGULAR)
               ? good(finding, "not needed, since worker.base_tar exists")
               : examine_program("mmdebstrap", "mmdebstrap", finding);
}

static bool examine_redis(struct daemon *daemon, struct error *finding)
{
    if (!daemon->settings.redis.url) {
        return examine_program(PRIVATE_REDIS_PROGRAM, "redis-tools", finding);
    }
    return (check_redis(daemon->base, &daemon->settings, finding) &&
            good(finding, "runs scripts, and evicts nothing")) ||
           error_wrap(finding, "start Redis 7 or later, or mend redis.url");
}

static bool examine_kafka(struct daemon *daemon, struct error *finding)
{
    if (!daemon->settings.kafka.brokers) {
        return good(finding, "not set; mayfly serve needs none");
    }
    return (check_kafka(daemon->base, &daemon->settings, finding) &&
            good(finding, "answers, and has the default topics")) ||
           error_wrap(finding, "start Kafka, or mend kafka.brokers");
}

static bool examine_s3(struct daemon *daemon, struct error *finding)
{
    if (!daemon->settings.s3.endpoint) {
        return good(finding, "not set; mayfly serve needs none");
    }
    daemon->store = objects_open(&daemon->settings, finding);
    return (daemon->store && blob_store_prepare(daemon->store, finding) &&
            good(finding, "takes the credentials, and has the bucket")) ||
           error_wrap(finding, "start the store, or mend the s3 settings");
}

static bool examine_api(struct daemon *daemon, struct error *finding)
{
    (void)daemon;
    CLEANUP(api_drop) struct api *api = api_new(finding);
    if (!api) {
        return finding->kind == ERROR_NOT_FOUND && good(finding, "MAYFLY_URL is not set");
    }
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    return (api_call(api, "GET", "/readyz", NULL, &reply, finding) &&
            api_call(api, "GET", "/v1/jobs?limit=1", NULL, &reply, finding) &&
            good(finding, "is ready, and takes the key")) ||
           error_wrap(finding, "start the server, or mend MAYFLY_URL and MAYFLY_API_KEY");
}

/* The sandboxes come first: the launcher has to start before any thread. */
static const struct examination {
    const char *name;
    bool (*examine)(struct daemon *daemon, struct error *finding);
    bool is_for_own_sandboxes;
} examinations[] = {
    {"sandbox", examine_sandbox, true}, {"network", examine_network, true},
    {"gvisor", examine_gvisor, false},  {"microvm", examine_microvm, false},
    {"e2b", examine_e2b, false},        {"mmdebstrap", examine_mmdebstrap, true},
    {"redis", examine_redis, false},    {"kafka", examine_kafka, false},
    {"s3", examine_s3, false},          {"api", examine_api, false},
};

int command_doctor(int argc, char **argv)
{
    g_autofree char *config = NULL;
    gboolean as_json = false;
    const GOptionEntry options[] = {OPTION_CONFIG(&config), OPTION_JSON(&as_json), {0}};
    struct syntax syntax = {.summary = "Check this host and the services that are set.",
                            .options = options,
                            .is_local = true};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    scope_enter();
    CLEANUP(daemon_clear) struct daemon daemon = {0};
    struct error err;
    if (!daemon_init(&daemon, config, &err)) {
        return cli_fail(&err);
    }
    json_auto_t *findings = json_array();
    bool is_healthy = true;
    for (const struct examination *at = examinations;
         at < examinations + ARRAY_LENGTH(examinations); at++) {
        bool is_good = at->is_for_own_sandboxes && settings_are_hosted(&daemon.settings.worker)
                           ? good(&err, "not needed, since worker.runtimes is e2b")
                           : at->examine(&daemon, &err);
        is_healthy &= is_good;
        json_array_append_new(findings, json_pack("{ss sb ss}", "name", at->name, "ok", is_good,
                                                  "message", err.message));
        if (!as_json) {
            terminal_line("%-4s  %-10s  %s", is_good ? "ok" : "FAIL", at->name, err.message);
        }
    }
    if (as_json) {
        json_auto_t *report = json_pack("{sb sO}", "ok", is_healthy, "checks", findings);
        terminal_json(report);
    }
    return !terminal_flush(&err) ? cli_fail(&err) : is_healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}
