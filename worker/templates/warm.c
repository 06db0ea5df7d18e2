#include "worker/templates/warm.h"

#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/loop/alarm.h"
#include "worker/templates/standby.h"

/* The catalog tends to change in bursts, and each review reads every project. */
#define GATHER_MS 100
#define RETRY_MS (10 * SECOND_MS)

struct stock {
    struct warm *warm;
    struct project *project; /* NULL for the worker's own */
    struct warm_pool pool;
    struct digest_hex digest; /* empty while it is not known */
    struct root *root;
    struct standbys *standbys; /* or NULL */
    bool is_kept;
    bool may_retry; /* it failed, but not for a fault of the template's */
};

struct warm {
    const struct worker_services *services;
    struct digest_hex base;
    struct alarm *alarm;
    GPtrArray *stocks;
    GPtrArray *coming; /* during a review: the stocks that are to replace those */
    guint resolved;    /* of `coming` */
    bool is_outdated, is_stopped;
};

static void change_count(struct stock *stock, int64_t change)
{
    struct layer_list layers = root_layers(stock->root);
    layers.runtime = stock->pool.runtime;
    layers.has_network = stock->pool.network;
    layers.is_live = stock->pool.live;
    sandbox_pool_keep_warm(stock->warm->services->sandboxes, layers, &stock->pool.limits, change);
    stock->is_kept = change > 0;
    g_clear_pointer(&stock->standbys, standbys_free);
    if (stock->is_kept && json_array_size(stock->pool.preload) > 0 &&
        stock->pool.runtime != RUNTIME_E2B) {
        stock->standbys = standbys_new(stock->warm->services, stock->project->name, &stock->pool,
                                       root_manifest(stock->root), layers);
    }
}

static void stock_free(void *element)
{
    struct stock *stock = element;
    if (stock->is_kept) {
        change_count(stock, -stock->pool.size);
    }
    root_release(stock->root);
    project_drop(&stock->project);
    g_free(stock);
}

static const char *project_of(const struct stock *stock)
{
    return stock->project ? stock->project->name : "";
}

static void on_root(void *context, const struct error *err)
{
    struct stock *stock = context;
    if (!err) {
        change_count(stock, stock->pool.size);
        return;
    }
    log_about(LOG_LEVEL_WARNING, LOG_FIELDS(.project = project_of(stock)),
              "cannot keep template %s warm: %s", stock->pool.template, err->message);
    stock->may_retry = err->kind == ERROR_UNAVAILABLE || err->kind == ERROR_SYSTEM;
    if (stock->may_retry && !alarm_is_set(stock->warm->alarm)) {
        alarm_set(stock->warm->alarm, RETRY_MS);
    }
}

static bool can_be_kept(const struct stock *stock)
{
    const struct worker_services *services = stock->warm->services;
    const struct warm_pool *pool = &stock->pool;
    if (pool->size == 0 || !(services->settings->worker.runtimes & RUNTIME_BIT(pool->runtime)) ||
        (pool->live && services->settings->worker.live.most == 0)) {
        return false;
    }
    struct error err;
    if (!host_check_job(services->host,
                        &(struct job){.template = pool->template, .limits = pool->limits}, &err)) {
        log_about(LOG_LEVEL_WARNING, LOG_FIELDS(.project = project_of(stock)),
                  "cannot keep template %s warm: %s: %s", pool->template, err.field, err.message);
        return false;
    }
    return true;
}

static void start_stock(struct stock *stock)
{
    struct root_order order = {project_of(stock), .hex = stock->digest.text};
    if (*order.hex && can_be_kept(stock)) {
        stock->root = root_take(stock->warm->services->roots, order, on_root, stock);
    }
    if (stock->root && root_is_ready(stock->root)) {
        on_root(stock, NULL);
    }
}

static gboolean can_stand_for(const void *present, const void *coming)
{
    const struct stock *one = present, *other = coming;
    return !one->may_retry && g_str_equal(project_of(one), project_of(other)) &&
           g_str_equal(one->digest.text, other->digest.text) &&
           one->pool.size == other->pool.size && one->pool.network == other->pool.network &&
           one->pool.live == other->pool.live && one->pool.runtime == other->pool.runtime &&
           (one->pool.preload == other->pool.preload ||
            json_equal(one->pool.preload, other->pool.preload)) &&
           memcmp(&one->pool.limits, &other->pool.limits, sizeof one->pool.limits) == 0;
}

static void add_stock(struct warm *warm, struct project *project, struct warm_pool pool)
{
    struct stock *stock = g_new(struct stock, 1);
    *stock = (struct stock){warm, project ? project_hold(project) : NULL, .pool = pool};
    const char *hex =
        g_str_equal(pool.template, BASE_TEMPLATE) ? warm->base.text : digest_in(pool.template);
    g_strlcpy(stock->digest.text, hex ?: "", sizeof stock->digest.text);
    g_ptr_array_add(warm->coming, stock);
}

static void begin_stocks(struct warm *warm)
{
    warm->coming = g_ptr_array_new_with_free_func(stock_free);
    warm->resolved = 0;
    const struct worker_settings *settings = &warm->services->settings->worker;
    enum runtime weakest = (enum runtime)g_bit_nth_lsf((gulong)settings->runtimes, -1);
    add_stock(warm, NULL,
              (struct warm_pool){BASE_TEMPLATE, settings->warm, .runtime = weakest,
                                 .limits = limits_usual()});
}

/* A stock that has not changed goes on as it is: warm, on its way, or failed for good. */
static void adopt_stocks(struct warm *warm)
{
    for (guint i = 0; i < warm->coming->len; i++) {
        guint index;
        if (g_ptr_array_find_with_equal_func(warm->stocks, warm->coming->pdata[i], can_stand_for,
                                             &index)) {
            stock_free(warm->coming->pdata[i]);
            warm->coming->pdata[i] = g_ptr_array_steal_index(warm->stocks, index);
        } else {
            start_stock(warm->coming->pdata[i]);
        }
    }
    g_ptr_array_unref(warm->stocks);
    warm->stocks = g_steal_pointer(&warm->coming);
    if (warm->is_outdated) {
        warm_review(warm);
    }
}

static bool may_go_on(struct warm *warm, const struct error *err)
{
    if (err || warm->is_stopped) {
        g_clear_pointer(&warm->coming, g_ptr_array_unref);
    }
    if (err && !warm->is_stopped) {
        alarm_set(warm->alarm, SECOND_MS);
    }
    return warm->coming != NULL;
}

static catalog_found on_name;

static void resolve_names(struct warm *warm)
{
    for (; warm->resolved < warm->coming->len; warm->resolved++) {
        const struct stock *stock = warm->coming->pdata[warm->resolved];
        if (!*stock->digest.text) {
            struct catalog_name name = {CATALOG_TEMPLATE, stock->project->name,
                                        stock->pool.template};
            catalog_read(warm->services->catalog, name, on_name, warm);
            return;
        }
    }
    adopt_stocks(warm);
}

/* A pool may name a template that has yet to be built. */
static void on_name(void *context, const struct catalog_entry *entry, const struct error *err)
{
    struct warm *warm = context;
    if (may_go_on(warm, err && err->kind != ERROR_NOT_FOUND ? err : NULL)) {
        struct stock *stock = warm->coming->pdata[warm->resolved++];
        const char *hex =
            entry ? json_string_value(json_object_get(entry->document, "digest")) : NULL;
        g_strlcpy(stock->digest.text, hex ?: "", sizeof stock->digest.text);
        resolve_names(warm);
    }
}

static void on_projects(void *context, json_t *documents, const char *cursor,
                        const struct error *err)
{
    struct warm *warm = context;
    if (!may_go_on(warm, err)) {
        return;
    }
    for (size_t i = 0; i < json_array_size(documents); i++) {
        CLEANUP(project_drop)
        struct project *project =
            project_read(json_array_get(documents, i), TYPING_STRICT, &(struct error){0});
        for (size_t pool = 0; project && pool < json_array_size(project->warm); pool++) {
            add_stock(warm, project, project_warm_pool(project, pool));
        }
    }
    if (cursor) {
        catalog_list(warm->services->catalog, catalog_project_name(cursor), on_projects, warm);
    } else {
        resolve_names(warm);
    }
}

static void review(void *context)
{
    struct warm *warm = context;
    warm->is_outdated = warm->coming != NULL;
    if (!warm->coming) {
        begin_stocks(warm);
        catalog_list(warm->services->catalog, catalog_project_name(NULL), on_projects, warm);
    }
}

void warm_review(struct warm *warm)
{
    if (!warm->is_stopped) {
        alarm_set(warm->alarm, GATHER_MS);
    }
}

struct warm *warm_new(const struct worker_services *services, const char *base_hex)
{
    struct warm *warm = g_new(struct warm, 1);
    *warm = (struct warm){services, .alarm = alarm_new(services->base, review, warm),
                          .stocks = g_ptr_array_new(), .is_outdated = true};
    g_strlcpy(warm->base.text, base_hex, sizeof warm->base.text);
    begin_stocks(warm);
    adopt_stocks(warm);
    return warm;
}

struct sandbox *warm_take_standby(struct warm *warm, const char *project, const char *template_hex,
                                  const struct job *job)
{
    struct sandbox *sandbox = NULL;
    for (guint i = 0; !sandbox && !warm->is_stopped && i < warm->stocks->len; i++) {
        const struct stock *stock = warm->stocks->pdata[i];
        if (stock->standbys && g_str_equal(project_of(stock), project) &&
            g_str_equal(stock->digest.text, template_hex)) {
            sandbox = standbys_take(stock->standbys, job);
        }
    }
    return sandbox;
}

void warm_stop(struct warm *warm)
{
    if (warm) {
        warm->is_stopped = true;
        alarm_cancel(warm->alarm);
        g_clear_pointer(&warm->stocks, g_ptr_array_unref);
    }
}

void warm_free(struct warm *warm)
{
    if (warm) {
        g_clear_pointer(&warm->coming, g_ptr_array_unref);
        alarm_free(warm->alarm);
        g_free(warm);
    }
}
