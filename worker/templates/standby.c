#include "worker/templates/standby.h"

#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/loop/alarm.h"
#include "worker/run/invocation.h"
#include "worker/sandbox/task.h"

#define IMPORT_PATIENCE_MS (2 * MINUTE_MS)
#define RETRY_MS (10 * SECOND_MS)

/* Replacing one leaves the processors to the job that has taken it, which tends to be short. */
#define COURTESY_MS 25

struct standby {
    struct standbys *all;
    struct sandbox *sandbox;
    bool is_ready;
};

struct standbys {
    const struct worker_services *services;
    const char *project;
    const struct warm_pool *pool;
    const struct manifest *template;
    struct layer_list layers;
    struct job model; /* the plainest job that they suit */
    struct alarm *refill;
    GQueue members;
    bool has_worked;
    bool is_broken; /* by the template or the pool, so trying again is of no use */
};

static void standby_free(void *element)
{
    struct standby *standby = element;
    sandbox_release(standby->sandbox);
    g_free(standby);
}

static void drop(struct standby *standby, bool is_for_good, const char *cause)
{
    struct standbys *all = standby->all;
    if (!all->is_broken) {
        log_about(LOG_LEVEL_WARNING, LOG_FIELDS(.project = all->project),
                  "cannot preload modules in template %s: %s", all->pool->template, cause);
    }
    all->is_broken |= is_for_good;
    g_queue_remove(&all->members, standby);
    standby_free(standby);
    alarm_set(all->refill, RETRY_MS);
}

static void on_imported(void *context, const struct error *err)
{
    struct standby *standby = context;
    if (err) {
        drop(standby, true, err->message);
        return;
    }
    standby->is_ready = standby->all->has_worked = true;
    log_debug("a Python is ready in template %s", standby->all->pool->template);
    sandbox_renew(standby->sandbox, INT64_MAX);
    alarm_set(standby->all->refill, 0);
}

static void on_ready(void *context)
{
    struct standby *standby = context;
    const struct standbys *all = standby->all;
    CLEANUP(invocation_clear)
    struct invocation invocation = invocation_ahead_of(&all->model, all->template);
    struct command command = {.argv = (const char *const *)invocation.argv,
                              .env = (const char *const *)invocation.env};
    struct error err;
    if (!sandbox_preload(standby->sandbox, &command, on_imported, standby, &err)) {
        drop(standby, true, err.message);
    }
}

static void on_out_of_memory(void *context)
{
    drop(context, true, "the imports need more memory; raise the pool's limits.memory");
}

static void on_lost(void *context, bool lease_expired, const struct error *err)
{
    drop(context, lease_expired, lease_expired ? "the imports took over 2m" : err->message);
}

/* The first shows whether the imports work at all. */
static void refill(void *context)
{
    static const struct sandbox_events events = {on_ready, on_out_of_memory, on_lost};
    struct standbys *all = context;
    while (!all->is_broken && all->members.length < (all->has_worked ? all->pool->size : 1)) {
        struct standby *standby = g_new0(struct standby, 1);
        standby->all = all;
        standby->sandbox = sandbox_take(all->services->sandboxes, all->layers, &all->pool->limits,
                                        clock_boot_ms() + IMPORT_PATIENCE_MS, &events, standby);
        sandbox_set_user(standby->sandbox, invocation_user(&all->model, all->template));
        g_queue_push_tail(&all->members, standby);
    }
}

struct standbys *standbys_new(const struct worker_services *services, const char *project,
                              const struct warm_pool *pool, const struct manifest *template,
                              struct layer_list layers)
{
    json_t *command = json_pack("[s]", "python3");
    json_array_extend(command, pool->preload);
    struct standbys *all = g_new(struct standbys, 1);
    *all = (struct standbys){
        services,
        project,
        pool,
        template,
        layers,
        {.template = pool->template, .command = command},
        .refill = alarm_new(services->base, refill, all),
    };
    alarm_set(all->refill, 0);
    return all;
}

void standbys_free(struct standbys *all)
{
    if (all) {
        g_queue_clear_full(&all->members, standby_free);
        alarm_free(all->refill);
        json_decref(all->model.command);
        g_free(all);
    }
}

/* With a script, -c or -m, and no other option. The interpreter checks which Python it is. */
static bool is_plain_python(const json_t *command)
{
    const char *program = json_string_value(json_array_get(command, 0)) ?: "";
    const char *first = json_string_value(json_array_get(command, 1)) ?: "-";
    const char *slash = strrchr(program, '/');
    bool takes_one_more = g_str_equal(first, "-c") || g_str_equal(first, "-m");
    return g_str_has_prefix(slash ? slash + 1 : program, "python") &&
           (takes_one_more ? json_array_size(command) > 2 : *first != '-');
}

/* Libraries size their pools of threads and of memory by the limits as they are imported. */
static bool suits(const struct standbys *all, const struct job *job)
{
    const struct limits *ours = &all->pool->limits, *its = &job->limits;
    return is_plain_python(job->command) && !job->save_layer && !job->workdir &&
           job->runtime == all->pool->runtime &&
           (job->network.mode != NETWORK_NONE) == all->pool->network &&
           its->cpu_millis == ours->cpu_millis && its->memory_bytes == ours->memory_bytes &&
           its->disk_bytes == ours->disk_bytes && its->processes == ours->processes &&
           g_str_equal(invocation_user(job, all->template),
                       invocation_user(&all->model, all->template));
}

struct sandbox *standbys_take(struct standbys *all, const struct job *job)
{
    for (GList *link = suits(all, job) ? all->members.head : NULL; link; link = link->next) {
        struct standby *standby = link->data;
        if (standby->is_ready) {
            log_debug("a Python is taken in template %s", all->pool->template);
            struct sandbox *sandbox = g_steal_pointer(&standby->sandbox);
            g_queue_delete_link(&all->members, link);
            standby_free(standby);
            if (!alarm_is_set(all->refill)) {
                alarm_set(all->refill, COURTESY_MS);
            }
            return sandbox;
        }
    }
    return NULL;
}
