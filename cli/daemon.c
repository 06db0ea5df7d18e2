#include "cli/daemon.h"

#include <inttypes.h>

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "cli/commands.h"
#include "cli/thrift.h"
#include "lib/base/cleanup.h"
#include "lib/base/units.h"
#include "lib/metrics/scrape.h"

/* Time for the last results and for live sandboxes' files to be stored. */
#define AFTER_DRAIN_MS (10 * MINUTE_MS)

static void configure_log(const struct daemon *daemon)
{
    const struct settings *settings = &daemon->settings;
    log_configure((struct log_options){settings->log_level, settings->log_format, daemon->role});
}

bool daemon_init(struct daemon *daemon, const char *path, struct error *err)
{
    if (!settings_load(&daemon->settings, path, err)) {
        return false;
    }
    configure_log(daemon);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    daemon->base = event_base_new();
    daemon->thrift = daemon->base ? thrift_new(daemon->base) : NULL;
    return daemon->base || error_from_errno(err, "make an event loop");
}

void daemon_clear(struct daemon *daemon)
{
    scrape_detach(daemon);
    dispatcher_free(daemon->dispatcher);
    worker_free(daemon->worker);
    host_close(&daemon->host);
    blob_store_free(daemon->store);
    thrift_free(daemon->thrift);
    g_clear_pointer(&daemon->base, event_base_free);
    settings_clear(&daemon->settings);
#ifdef __SANITIZE_ADDRESS__
    /* The leak check traces its own process, which giving up root has forbidden. */
    prctl(PR_SET_DUMPABLE, 1);
#endif
}

static void put_metrics(void *daemon, struct metrics_page *page)
{
    metrics_put(page, METRIC_BUILD, 1, MAYFLY_VERSION, ((struct daemon *)daemon)->role);
}

void daemon_take_role(struct daemon *daemon, const char *role)
{
    daemon->role = role;
    configure_log(daemon);
    scrape_attach(put_metrics, daemon);
}

int daemon_fail(const struct daemon *daemon, const struct error *err)
{
    if (daemon->settings.log_format == LOG_FORMAT_TEXT) {
        return cli_fail(err);
    }
    log_error("%s", err->message);
    return EXIT_FAILURE;
}

bool daemon_require_fleet(const struct daemon *daemon, struct error *err)
{
    return settings_require(daemon->settings.kafka.brokers, "kafka.brokers", err) &&
           settings_require(daemon->settings.redis.url, "redis.url", err);
}

bool daemon_start_dispatcher(struct daemon *daemon, struct error *err)
{
    daemon->dispatcher = dispatcher_new(daemon->base, &daemon->settings, daemon->store, err);
    return daemon->dispatcher != NULL;
}

bool daemon_start_worker(struct daemon *daemon, struct error *err)
{
    daemon->worker = worker_new(daemon->base, &daemon->settings, daemon->store, &daemon->host, err);
    return daemon->worker != NULL;
}

/* As sd_notify(3). It has no answer, so there is no failure to report either. */
static void tell_systemd(const char *news)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_strlcpy(address.sun_path, g_getenv("NOTIFY_SOCKET") ?: "", sizeof address.sun_path);
    if (*address.sun_path == '/') {
        AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        sendto(fd, news, strlen(news), 0, (struct sockaddr *)&address, sizeof address);
    }
}

void daemon_stop(struct daemon *daemon)
{
    log_info(daemon->is_stopping ? "stopping now" : "stopping");
    daemon->is_stopping = true;
    if (daemon->dispatcher) {
        dispatcher_drain(daemon->dispatcher);
    }
    if (daemon->worker) {
        int64_t needed_ms = daemon->settings.worker.drain_ms + AFTER_DRAIN_MS;
        g_autofree char *news = g_strdup_printf("EXTEND_TIMEOUT_USEC=%" PRId64, needed_ms * 1000);
        tell_systemd(news);
        worker_stop(daemon->worker);
    }
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    (void)number, (void)what;
    daemon_stop(context);
}

int daemon_run(struct daemon *daemon)
{
    struct event *terminate = evsignal_new(daemon->base, SIGTERM, on_signal, daemon);
    struct event *interrupt = evsignal_new(daemon->base, SIGINT, on_signal, daemon);
    evsignal_add(terminate, NULL);
    evsignal_add(interrupt, NULL);
    tell_systemd("READY=1");
    while (daemon->worker ? !worker_is_stopped(daemon->worker) : !daemon->is_stopping) {
        event_base_loop(daemon->base, EVLOOP_ONCE);
    }
    /* Only now, so that clients get the results of the last jobs. */
    if (daemon->dispatcher) {
        dispatcher_stop(daemon->dispatcher);
    }
    while (daemon->dispatcher && !dispatcher_is_stopped(daemon->dispatcher)) {
        event_base_loop(daemon->base, EVLOOP_ONCE);
    }
    event_free(terminate);
    event_free(interrupt);
    return daemon->worker && worker_has_failed(daemon->worker) ? EXIT_FAILURE : EXIT_SUCCESS;
}
