/* The steps from a dispatcher's order to a live sandbox that runs. */
#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "state/secrets.h"
#include "state/submission.h"
#include "worker/live/life.h"
#include "worker/live/saving.h"
#include "worker/live/setup.h"
#include "worker/run/invocation.h"

/* For fetching its template and its files, and for its set-up. */
#define LONGEST_START_MS (30 * MINUTE_MS)

static void fail(struct life *life, const struct error *why)
{
    life_end(life, LIVE_ENDED, "start_failed", why);
}

/* The field tells the dispatcher to try another worker. */
static struct error refusal(const char *cause)
{
    struct error err;
    error_record(&err, ERROR_UNAVAILABLE, "%s", cause);
    error_record_field(&err, "worker");
    return err;
}

static void refuse(struct life *life, const char *cause)
{
    struct error err = refusal(cause);
    life_forget(life, &err);
}

static void on_set_up(void *context, const struct error *err)
{
    struct life *life = context;
    if (err) {
        fail(life, err);
        return;
    }
    /* From here on it is in the files, and a resume needs neither its host nor its token. */
    life->live.order->git = (struct repository){0};
    life_run(life, life->lifetime_ms ?: life->live.order->lifetime_ms);
    g_autoptr(GSList) starter = g_steal_pointer(&life->waiters);
    life_report(life, starter->data);
}

static void on_gateway_died(void *context)
{
    struct life *life = context;
    log_about(LOG_LEVEL_WARNING, LIFE_FIELDS(life), NETWORK_LOST);
    life->has_lost_network = true;
    life_report(life, NULL);
}

static bool open_network(struct life *life, struct error *err)
{
    const struct live *live = &life->live;
    if (live->order->job.network.mode == NETWORK_NONE) {
        return true;
    }
    life->gateway = gateway_new(live->services->gateways, sandbox_take_gateway(live->sandbox),
                                on_gateway_died, life);
    return gateway_allow(life->gateway, &live->order->job.network, live->project->allow_private,
                         err);
}

static void on_restored(void *context, const struct error *failure)
{
    struct life *life = context;
    struct error err;
    if (failure || !open_network(life, &err)) {
        fail(life, failure ?: &err);
    } else {
        setup_run(&life->live, on_set_up, life);
    }
}

static void on_ready(void *context)
{
    struct life *life = context;
    if (*life->saved) {
        saving_restore(&life->live, life->saved, on_restored, life);
    } else {
        on_restored(life, NULL);
    }
}

static void on_lost(void *context, bool lease_expired, const struct error *err)
{
    struct life *life = context;
    log_about(LOG_LEVEL_WARNING, LIFE_FIELDS(life), "%s", err->message);
    if (life->state == LIVE_STARTING && err->kind == ERROR_INVALID && *err->field) {
        fail(life, err);
    } else if (life->state == LIVE_STARTING) {
        refuse(life, err->message);
    } else {
        life_end(life, LIVE_LOST, lease_expired ? "worker_lost" : "crashed", err);
    }
}

static void on_root(void *context, const struct error *failure)
{
    static const struct sandbox_events events = {on_ready, .lost = on_lost};
    struct life *life = context;
    struct live *live = &life->live;
    const struct job *job = &live->order->job;
    if (failure) {
        struct error err = *failure;
        err.kind = err.kind == ERROR_NOT_FOUND ? ERROR_INVALID : err.kind;
        error_record_context(&err, "template %s", job->template);
        fail(life, &err);
        return;
    }
    struct layer_list layers = root_layers(live->root);
    layers.runtime = job->runtime;
    layers.has_network = job->network.mode != NETWORK_NONE;
    layers.is_live = true;
    live->sandbox = sandbox_take(live->services->sandboxes, layers, &job->limits,
                                 life->lives->deadline_ms, &events, life);
    sandbox_set_user(live->sandbox, invocation_user(job, root_manifest(live->root)));
}

static void on_secrets(void *context, const struct error *failure)
{
    RETURNED_LIFE *life = context;
    struct live *live = &life->live;
    struct error err;
    if (life_has_stopped(life)) {
        return;
    }
    if (failure || !secrets_check_variables(live->secrets, live->secrets, &err)) {
        fail(life, failure ?: &err);
        return;
    }
    struct root_order order = {life->project, life->template,
                               g_str_equal(live->order->job.template, BASE_TEMPLATE), NULL};
    live->root = root_take(live->services->roots, order, on_root, life);
    if (root_is_ready(live->root)) {
        on_root(life, NULL);
    }
}

/* The project may have been narrowed since a paused sandbox was made. */
static void on_project(void *context, const struct catalog_entry *entry,
                       const struct error *failure)
{
    RETURNED_LIFE *life = context;
    struct live *live = &life->live;
    struct error err;
    if (life_has_stopped(life)) {
        return;
    }
    if (failure) {
        fail(life, failure);
    } else if (!project_check_job(entry->project, &live->order->job, &err)) {
        document_name_field(&err);
        fail(life, &err);
    } else {
        live->project = project_hold(entry->project);
        live->secrets = live_order_secrets(live->order);
        secrets_gather(live->services->catalog, life->project, live->secrets, on_secrets,
                       life_call_out(life));
    }
}

static void on_loan(void *context, const struct size *loan)
{
    RETURNED_LIFE *life = context;
    life->loan = loan ? *loan : life->loan;
    if (life_has_stopped(life)) {
        claims_take_back(life->lives->claims, &life->loan);
    } else if (!loan) {
        refuse(life, "it has too little memory or disk left");
    } else {
        catalog_find(life->live.services->catalog, catalog_project_name(life->project), on_project,
                     life_call_out(life));
    }
}

static void on_too_slow(struct life *life)
{
    fail(life, &(struct error){ERROR_UNAVAILABLE, .message = "it took too long to start"});
}

/* Why this worker takes none now, or NULL. */
static const char *find_obstacle(const struct lives *lives)
{
    const struct live_settings *settings = &lives->services->settings->worker.live;
    if (lives->is_draining) {
        return "it is stopping";
    }
    if (clock_boot_ms() >= lives->deadline_ms) {
        return "it has lost touch with Redis";
    }
    if (g_hash_table_size(lives->table) >= settings->most) {
        return "it has worker.live.max sandboxes";
    }
    if (host_free_disk(lives->services->host) < settings->disk_floor_bytes) {
        return "its host is below worker.live.disk_floor";
    }
    return host_free_memory() < settings->memory_floor_bytes
               ? "its host is below worker.live.memory_floor"
               : NULL;
}

static bool read_request(struct life *life, json_t *request, struct error *err)
{
    const char *order = NULL;
    life->request = json_incref(request);
    if (json_unpack(request, "{ss ss sI ss ss ss sI sI}", "id", &life->live.id, "project",
                    &life->project, "generation", &life->live.generation, "order", &order,
                    "template", &life->template, "saved", &life->saved, "created_ms",
                    &life->created_ms, "lifetime_ms", &life->lifetime_ms) == 0) {
        life->live.order = live_order_parse(order, err);
    }
    return life->live.order != NULL;
}

/* One that is still here has been paused or taken for lost, or Redis would not have placed this. */
static const char *make_way(const struct life *life)
{
    struct life *earlier = g_hash_table_lookup(life->lives->table, life->live.id);
    if (earlier && earlier->live.generation >= life->live.generation) {
        return "it has this sandbox already";
    }
    if (earlier && !life_has_stopped(earlier)) {
        life_forget(earlier, NULL);
    }
    return NULL;
}

void life_start(struct lives *lives, json_t *request, struct stream *stream)
{
    struct life *life = life_new(lives);
    const char *obstacle = read_request(life, request, &(struct error){0})
                               ? make_way(life) ?: find_obstacle(lives)
                               : "it is too old a mayfly to understand the order";
    if (obstacle) {
        struct error err = refusal(obstacle);
        stream_close(stream, &err);
        life_let_go(life);
        return;
    }
    life->waiters = g_slist_prepend(NULL, stream);
    g_hash_table_replace(lives->table, (char *)life->live.id, life);
    life_after(life, LONGEST_START_MS, on_too_slow);

    /* Its CPU is shared by weight, and most live sandboxes stand idle. */
    struct size whole = job_size(&life->live.order->job);
    int64_t overcommit = lives->services->settings->worker.live.overcommit;
    struct size size = {.memory_bytes = whole.memory_bytes / overcommit,
                        .disk_bytes = whole.disk_bytes / overcommit};
    claims_lend(lives->claims, size, on_loan, life_call_out(life));
}
