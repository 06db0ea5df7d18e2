#include "worker/worker.h"

#include "lib/loop/alarm.h"
#include "state/attempts.h"
#include "state/checks.h"
#include "worker/claims/claims.h"
#include "worker/intake.h"
#include "worker/live/lives.h"
#include "worker/live/savings.h"
#include "worker/live/transcript.h"
#include "worker/monitor.h"
#include "worker/run/pages.h"
#include "worker/templates/warm.h"

#define UPKEEP_MS SECOND_MS
#define BUSY_UPKEEP_MS 10
#define START_RETRY_MS (SECOND_MS / 2)

/* A job holds a thread for a transfer and one for each log, and none of them may wait for another.
 */
#define THREADS (3 * CLAIMS_MAX_RUNS + 1)

struct worker {
    struct worker_services services;
    struct host *host;
    struct id fleet;
    struct digest_hex base_template;
    struct claims *claims;
    struct lives *lives;
    struct spools spools;
    struct intake *intake; /* NULL with no Kafka */
    struct alarm *upkeep;
    struct monitor monitor; /* zeroed with no worker.listen */
    bool is_announced, is_redis_down, is_disk_full, is_stopping, has_failed;
};

static void review_readiness(const struct worker *worker)
{
    const char *obstacle = worker->is_stopping     ? "it is draining"
                           : !worker->is_announced ? "it is starting"
                           : worker->is_disk_full  ? "its disk is full"
                                                   : NULL;
    if (worker->monitor.readiness) {
        readiness_set_obstacle(worker->monitor.readiness, obstacle);
    }
}

static void on_notice(void *context, const char *subject)
{
    struct worker *worker = context;
    catalog_hear(worker->services.catalog, subject);
    if (!subject || g_str_equal(subject, "catalog")) {
        warm_review(worker->services.warm);
    }
    if (!subject || g_str_equal(subject, "ready")) {
        claims_hear_of_line(worker->claims);
    }
    if (!subject || g_str_equal(subject, "cancel")) {
        claims_look_for_cancels(worker->claims);
    }
    /* Redis may be another run, which waits only briefly for what it has forgotten. */
    if (!subject && alarm_is_set(worker->upkeep)) {
        alarm_set(worker->upkeep, 0);
    }
    if (!subject && worker->lives) {
        lives_resync(worker->lives);
    }
    if (!worker->intake) {
        return;
    }
    if (!subject) {
        intake_resync(worker->intake);
    } else if (g_str_equal(subject, "room") || g_str_equal(subject, "catalog")) {
        intake_resume(worker->intake);
    } else if (g_str_equal(subject, "topics")) {
        intake_find_topics(worker->intake);
    }
}

static void on_admitting(void *context)
{
    claims_wake(((struct worker *)context)->claims);
}

static void on_upkeep_done(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct worker *worker = context;
    struct upkeep upkeep = state_upkeep_read(reply);
    const struct size *size = &worker->host->size;
    if (err && !worker->is_redis_down && !worker->is_stopping) {
        log_warning("%s", err->message);
    } else if (!err && worker->is_redis_down) {
        log_info("Redis is back");
    }
    worker->is_redis_down = err != NULL;
    if (!err && !worker->is_announced && !worker->is_stopping) {
        worker->is_announced = true;
        log_info("worker ready: %g cores, %s of memory and %s of disk for jobs, under %s",
                 (double)size->cpu_millis / 1000, units_round_size(size->memory_bytes).text,
                 units_round_size(size->disk_bytes).text,
                 launcher_cgroup_version(worker->host->launcher));
    }
    review_readiness(worker);
    /* A recovery can be over before any call has failed. */
    bool may_have_forgotten = err || claims_meet_run(worker->claims, upkeep.run);
    if (may_have_forgotten && worker->lives) {
        lives_resync(worker->lives);
    }
    if (worker->intake) {
        (may_have_forgotten ? intake_resync : intake_resume)(worker->intake);
    }
    alarm_set(worker->upkeep, upkeep.has_more ? BUSY_UPKEEP_MS : err ? UPKEEP_MS / 4 : UPKEEP_MS);
}

static void announce(struct worker *worker, const char *report, redis_done *done)
{
    struct announcement announcement = {claims_worker_id(worker->claims), report,
                                        worker->host->size,
                                        worker->host->hosted ? "" : worker->base_template.text};
    state_upkeep(worker->services.state, &announcement, done, worker);
}

static void do_upkeep(void *context)
{
    struct worker *worker = context;
    bool is_disk_full = host_disk_is_full(worker->host);
    if (is_disk_full && !worker->is_disk_full) {
        log_warning("the disk of %s is full; no job is claimed until it has room",
                    worker->services.settings->worker.data);
    }
    /* A volume that lost a write meanwhile would fail the next job that it is given. */
    if (is_disk_full || worker->is_disk_full) {
        sandbox_pool_refresh(worker->services.sandboxes);
        layers_review(roots_layers(worker->services.roots));
    }
    worker->is_disk_full = is_disk_full;
    g_autofree char *report = claims_report(worker->claims);
    announce(worker, report, on_upkeep_done);
}

static void on_left(void *context, const struct redis_reply *reply, const struct error *err)
{
    (void)reply, (void)err;
    ((struct worker *)context)->is_announced = false;
}

/* Takes the worker off the fleet's list at once, and not when it has long been silent. */
static void leave(struct worker *worker)
{
    alarm_cancel(worker->upkeep);
    announce(worker, NULL, on_left);
    while (worker->is_announced) {
        event_base_loop(worker->services.base, EVLOOP_ONCE);
    }
}

static void on_launcher_lost(void *context)
{
    struct worker *worker = context;
    log_error("the launcher has died, and every sandbox with it");
    worker->has_failed = true;
    if (worker->lives) {
        worker_stop(worker);
    }
}

/* A step of the start that blocks. The loop runs meanwhile, so that probes are answered. */
struct chore {
    bool (*perform)(struct worker *worker, struct error *err);
    struct worker *worker;
    struct error *err;
    bool is_done, is_over;
};

static void perform_chore(void *context)
{
    struct chore *chore = context;
    chore->is_done = chore->perform(chore->worker, chore->err);
}

static void end_chore(void *chore)
{
    ((struct chore *)chore)->is_over = true;
}

static bool await(struct chore chore)
{
    const struct worker_services *services = &chore.worker->services;
    pool_run(services->threads, perform_chore, end_chore, &chore);
    while (!chore.is_over) {
        event_base_loop(services->base, EVLOOP_ONCE);
    }
    return chore.is_done;
}

static bool prepare_store(struct worker *worker, struct error *err)
{
    return blob_store_prepare(worker->services.store, err);
}

static bool find_base(struct worker *worker, struct error *err)
{
    return base_template_find(worker->services.store, worker->host->supplier,
                              &worker->base_template, err);
}

static bool rest(struct worker *worker, struct error *err)
{
    (void)worker, (void)err;
    g_usleep(START_RETRY_MS * 1000);
    return true;
}

static bool prepare(struct worker *worker, struct error *err)
{
    const struct worker_services *services = &worker->services;
    const struct settings *settings = services->settings;
    return check_redis(services->base, settings, err) &&
           await((struct chore){prepare_store, worker, .err = err}) &&
           check_fleet(services->base, services->state, services->store, &worker->fleet, err) &&
           (!settings->kafka.brokers || check_kafka(services->base, settings, err)) &&
           await((struct chore){find_base, worker, .err = err}) &&
           roots_found(services->roots, worker->base_template.text, err) &&
           base_template_publish(services->store, worker->host->supplier, err);
}

/* A fleet's parts start in any order. */
static bool prepare_patiently(struct worker *worker, struct error *err)
{
    for (int tries = 0; !prepare(worker, err); tries++) {
        if (err->kind != ERROR_UNAVAILABLE) {
            return false;
        }
        if (tries % 20 == 0) {
            log_warning("waiting: %s", err->message);
        }
        await((struct chore){rest, worker, .err = err});
    }
    g_clear_pointer(&worker->host->supplier, base_supplier_free);
    return !worker->has_failed || error_set(err, ERROR_SYSTEM, "the launcher has died");
}

static bool open_monitor(struct worker *worker, struct error *err)
{
    const struct worker_services *services = &worker->services;
    worker->monitor = (struct monitor){
        services->settings,
        .readiness = readiness_new(services->base, services->settings, services->state, NULL, err)};
    review_readiness(worker);
    return worker->monitor.readiness && monitor_listen(&worker->monitor, services->base, err);
}

static bool start(struct worker *worker, struct error *err)
{
    struct worker_services *services = &worker->services;
    const struct settings *settings = services->settings;
    services->state = state_new(services->base, settings, err);
    services->threads = services->state ? pool_new(services->base, THREADS, err) : NULL;
    services->savings = services->threads ? savings_new(services->base, err) : NULL;
    services->roots = services->savings ? roots_new(services, err) : NULL;
    if (!services->roots || (settings->worker.listen && !open_monitor(worker, err)) ||
        !prepare_patiently(worker, err)) {
        return false;
    }
    services->surroundings = surroundings_new(services->base, settings, err);
    if (!services->surroundings) {
        return false;
    }
    services->catalog =
        catalog_new(services->base, settings, services->state, services->store, services->threads);
    services->spools = &worker->spools;
    services->pages = pages_new(services->base);
    services->gateways = gateways_new(services->base, services->surroundings);
    worker->intake =
        settings->kafka.brokers ? intake_new(services, on_admitting, worker, err) : NULL;
    if (settings->kafka.brokers && !worker->intake) {
        return false;
    }
    state_insist_on_fleet(services->state, worker->fleet.text);
    services->warm = warm_new(services, worker->base_template.text);
    worker->claims = claims_new(services);
    worker->lives = lives_new(services, worker->claims, err);
    if (!worker->lives) {
        return false;
    }
    state_listen(services->state, AUDIENCE_WORKERS, on_notice, worker);
    do_upkeep(worker);
    while (!worker->is_announced) {
        event_base_loop(services->base, EVLOOP_ONCE);
    }
    return true;
}

struct worker *worker_new(struct event_base *base, const struct settings *settings,
                          struct blob_store *store, struct host *host, struct error *err)
{
    /* As many as run at once when each job takes one core, unless they cost money. */
    int64_t idle_max =
        host->hosted ? 0 : host->size.cpu_millis * settings->worker.cpu_overcommit / 1000;
    struct worker *worker = g_new(struct worker, 1);
    *worker = (struct worker){
        .services = {base, settings, .store = store, .host = host,
                     .sandboxes = sandbox_pool_new(base, host->launcher, (size_t)idle_max,
                                                   on_launcher_lost, worker)},
        .host = host,
        .upkeep = alarm_new(base, do_upkeep, worker),
    };
    if (!start(worker, err)) {
        g_clear_pointer(&worker, worker_free);
    }
    return worker;
}

void worker_stop(struct worker *worker)
{
    bool at_once = worker->is_stopping || worker->has_failed;
    int64_t drain_ms = worker->services.settings->worker.drain_ms;
    claims_drain(worker->claims, at_once ? 0 : drain_ms);
    lives_drain(worker->lives, at_once ? -1 : drain_ms);
    worker->is_stopping = true;
    review_readiness(worker);
}

bool worker_is_stopped(const struct worker *worker)
{
    return claims_are_settled(worker->claims) && lives_are_settled(worker->lives);
}

bool worker_has_failed(const struct worker *worker)
{
    return worker->has_failed;
}

void worker_free(struct worker *worker)
{
    if (!worker) {
        return;
    }
    readiness_stop(worker->monitor.readiness);
    http_server_free(worker->monitor.server);
    g_clear_pointer(&worker->intake, intake_free);
    if (worker->is_announced && !worker->is_redis_down) {
        leave(worker);
    }
    warm_stop(worker->services.warm);
    savings_free(worker->services.savings);
    roots_free(worker->services.roots);
    catalog_stop(worker->services.catalog);
    pool_free(worker->services.threads);
    state_free(worker->services.state);
    catalog_free(worker->services.catalog);
    readiness_free(worker->monitor.readiness);
    lives_free(worker->lives);
    claims_free(worker->claims);
    warm_free(worker->services.warm);
    sandbox_pool_free(worker->services.sandboxes);
    pages_free(worker->services.pages);
    gateways_free(worker->services.gateways);
    surroundings_free(worker->services.surroundings);
    alarm_free(worker->upkeep);
    g_free(worker);
}
