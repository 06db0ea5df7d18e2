#include "worker/sandbox/pool.h"

#include <glib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/units.h"
#include "lib/loop/alarm.h"
#include "lib/metrics/scrape.h"
#include "worker/sandbox/internal.h"

#define RETRY_MS SECOND_MS

/* While there is a spare, making the next sandbox leaves the processors to the last one's result.
 */
#define COURTESY_MS 3

/* Live sandboxes like the last one are kept ready for so long after it, more with each miss. */
#define SPARES_MS (10 * MINUTE_MS)
#define SPARES_MAX 16
#define COSTLY_SPARES_MAX 2 /* of any runtime but `namespace` */

/* Replacing a live sandbox leaves the processors to the command that tends to follow at once. */
#define FIRST_COMMAND_MS 6

struct warm_stock {
    struct keeper_open order;
    size_t count;
};

struct sandbox_pool {
    struct event_base *base;
    struct launcher *launcher;
    size_t idle_max;          /* grows and shrinks with the stocks */
    GQueue idle;              /* of keepers, the longest idle first */
    GArray *stocks;           /* of struct warm_stock */
    struct warm_stock spares; /* their share of one of those */
    struct alarm *spares_expiry;
    struct event *restock;
    struct event *launcher_died;
    bool retrying; /* `restock` is waiting out a failure */
    bool launcher_lost;
    void (*on_launcher_lost)(void *context);
    void *context;
};

struct event_base *pool_base(const struct sandbox_pool *pool)
{
    return pool->base;
}

struct launcher *pool_launcher(const struct sandbox_pool *pool)
{
    return pool->launcher;
}

static void copy_digest(char *slot, const char *digest)
{
    if (layer_digest_is_valid(digest)) {
        memcpy(slot, digest, LAYER_DIGEST_LENGTH);
    }
}

bool pool_make_order(struct layer_list layers, const struct limits *limits,
                     struct keeper_open *order, struct error *err)
{
    *order = (struct keeper_open){
        .root = {.kind = ROOT_LAYERS,
                 .runtime = layers.runtime,
                 .has_network = layers.has_network,
                 .has_lanes = layers.has_lanes,
                 .is_live = layers.is_live,
                 .allows_set_id = layers.is_live || layers.allows_set_id,
                 .snapshot_depth = (uint32_t)layers.snapshot_depth,
                 .layer_count = (uint32_t)MIN(layers.count, LAYERS_MAX + 1),
                 .mount_count = (uint32_t)MIN(layers.mount_count, MOUNTS_MAX + 1)},
        .limits = {limits->cpu_millis, limits->memory_bytes, limits->disk_bytes, limits->processes},
    };
    for (size_t i = 0; i < MIN(layers.count, LAYERS_MAX); i++) {
        copy_digest(order->root.layers[i], layers.digests[i]);
    }
    for (size_t i = 0; i < MIN(layers.mount_count, MOUNTS_MAX); i++) {
        copy_digest(order->root.mounts[i], layers.digests[layers.count + i]);
    }
    return keeper_root_check(&order->root, err) && keeper_limits_check(&order->limits, err);
}

/* Most of a root is unused, and every job compares several. */
static bool is_same_root(const struct keeper_root *one, const struct keeper_root *other)
{
    size_t used = offsetof(struct keeper_root, layers) + one->layer_count * sizeof *one->layers;
    return memcmp(one, other, used) == 0 &&
           memcmp(one->mounts, other->mounts, one->mount_count * sizeof *one->mounts) == 0;
}

static bool suits(const struct keeper_open *order, const struct keeper_root *root,
                  const struct keeper_limits *limits)
{
    return keeper_limits_suit(root->runtime, limits, &order->limits) &&
           is_same_root(root, &order->root);
}

static struct warm_stock *find_stock(const struct sandbox_pool *pool,
                                     const struct keeper_root *root,
                                     const struct keeper_limits *limits)
{
    for (guint i = 0; i < pool->stocks->len; i++) {
        struct warm_stock *stock = &g_array_index(pool->stocks, struct warm_stock, i);
        if (suits(&stock->order, root, limits)) {
            return stock;
        }
    }
    return NULL;
}

static size_t count_idle(const struct sandbox_pool *pool, const struct warm_stock *stock)
{
    size_t count = 0;
    for (const GList *link = pool->idle.head; link; link = link->next) {
        const struct keeper *keeper = link->data;
        count += suits(&stock->order, &keeper->root, &keeper->limits);
    }
    return count;
}

static bool is_surplus(const struct sandbox_pool *pool, const struct keeper *keeper)
{
    const struct warm_stock *stock = find_stock(pool, &keeper->root, &keeper->limits);
    return !stock || count_idle(pool, stock) > stock->count;
}

/* Before one more is shelved. They hold much memory, which no job's room accounts for. */
static void trim_costly(struct sandbox_pool *pool)
{
    size_t count = 1;
    for (GList *link = pool->idle.tail, *older; link; link = older) {
        older = link->prev;
        struct keeper *keeper = link->data;
        if (keeper->root.runtime != RUNTIME_NAMESPACE && is_surplus(pool, keeper) &&
            ++count > COSTLY_SPARES_MAX) {
            g_queue_delete_link(&pool->idle, link);
            keeper_free(keeper);
        }
    }
}

/* Unless the pool has room, frees the longest idle keeper that no stock needs. */
static bool make_room(struct sandbox_pool *pool)
{
    if (pool->idle.length < pool->idle_max) {
        return true;
    }
    for (GList *link = pool->idle.head; link; link = link->next) {
        struct keeper *keeper = link->data;
        if (is_surplus(pool, keeper)) {
            g_queue_delete_link(&pool->idle, link);
            keeper_free(keeper);
            return true;
        }
    }
    return false;
}

static void restock_after(struct sandbox_pool *pool, int64_t delay_ms)
{
    if (!pool->retrying) {
        pool->retrying = delay_ms > 0;
        struct timeval delay = clock_interval(delay_ms);
        evtimer_add(pool->restock, &delay);
    }
}

static void on_idle_reply(void *context, struct keeper *keeper, const struct keeper_reply *reply)
{
    struct sandbox_pool *pool = context;
    if (reply->type == KEEPER_FAILED) {
        /* Keepers tend to fail together, and once is enough to say so. */
        if (!pool->retrying) {
            log_warning("cannot keep a sandbox warm: %s", reply->failure.message);
        }
        g_queue_remove(&pool->idle, keeper);
        keeper_free(keeper);
        restock_after(pool, RETRY_MS);
    }
}

static void shelve(struct sandbox_pool *pool, struct keeper *keeper)
{
    keeper->listener = on_idle_reply;
    keeper->context = pool;
    g_queue_push_tail(&pool->idle, keeper);
}

static void on_restock(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct sandbox_pool *pool = context;
    pool->retrying = false;
    for (guint i = 0; i < pool->stocks->len && !pool->launcher_lost; i++) {
        const struct warm_stock *stock = &g_array_index(pool->stocks, struct warm_stock, i);
        while (count_idle(pool, stock) < stock->count && make_room(pool)) {
            struct error err;
            struct keeper *keeper = keeper_open(pool->base, pool->launcher, &stock->order, &err);
            if (!keeper) {
                log_warning("cannot keep a sandbox warm: %s", err.message);
                restock_after(pool, RETRY_MS);
                return;
            }
            shelve(pool, keeper);
        }
    }
}

static void on_launcher_died(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct sandbox_pool *pool = context;
    pool->launcher_lost = true;
    pool->on_launcher_lost(pool->context);
}

static void put_metrics(void *context, struct metrics_page *page)
{
    size_t count = 0;
    for (const GList *link = ((struct sandbox_pool *)context)->idle.head; link; link = link->next) {
        count += !((const struct keeper *)link->data)->preparing;
    }
    metrics_put(page, METRIC_WARM, count);
}

static void drop_spares(void *context);

struct sandbox_pool *sandbox_pool_new(struct event_base *base, struct launcher *launcher,
                                      size_t idle_max, void (*on_launcher_lost)(void *context),
                                      void *context)
{
    struct sandbox_pool *pool = g_new(struct sandbox_pool, 1);
    *pool = (struct sandbox_pool){
        .base = base,
        .launcher = launcher,
        .idle_max = idle_max,
        .stocks = g_array_new(false, false, sizeof(struct warm_stock)),
        .spares_expiry = alarm_new(base, drop_spares, pool),
        .restock = evtimer_new(base, on_restock, pool),
        .launcher_died = event_new(base, launcher_fd(launcher), EV_READ, on_launcher_died, pool),
        .on_launcher_lost = on_launcher_lost,
        .context = context,
    };
    event_add(pool->launcher_died, NULL);
    scrape_attach(put_metrics, pool);
    return pool;
}

static void free_idle(struct sandbox_pool *pool)
{
    while (pool->idle.length > 0) {
        keeper_free(g_queue_pop_head(&pool->idle));
    }
}

static void free_idle_if(struct sandbox_pool *pool,
                         bool (*test)(const struct keeper *, const void *), const void *context)
{
    for (GList *link = pool->idle.head, *next; link; link = next) {
        next = link->next;
        if (test(link->data, context)) {
            keeper_free(link->data);
            g_queue_delete_link(&pool->idle, link);
        }
    }
}

static bool has_layer(const struct keeper *keeper, const void *digest)
{
    return memmem(&keeper->root, sizeof keeper->root, digest, LAYER_DIGEST_LENGTH);
}

void pool_forget_layer(struct sandbox_pool *pool, const char *digest)
{
    if (memmem(&pool->spares.order.root, sizeof pool->spares.order.root, digest,
               LAYER_DIGEST_LENGTH)) {
        drop_spares(pool);
    }
    free_idle_if(pool, has_layer, digest);
}

void sandbox_pool_refresh(struct sandbox_pool *pool)
{
    free_idle(pool);
    restock_after(pool, RETRY_MS);
}

void sandbox_pool_free(struct sandbox_pool *pool)
{
    if (!pool) {
        return;
    }
    scrape_detach(pool);
    free_idle(pool);
    g_array_unref(pool->stocks);
    alarm_free(pool->spares_expiry);
    event_free(pool->restock);
    event_free(pool->launcher_died);
    g_free(pool);
}

static bool is_suited(const struct keeper *keeper, const void *order)
{
    return suits(order, &keeper->root, &keeper->limits);
}

static void change_stock(struct sandbox_pool *pool, const struct keeper_open *order, int64_t change)
{
    struct warm_stock wanted = {*order, 0};
    struct warm_stock *stock = find_stock(pool, &wanted.order.root, &wanted.order.limits);
    if (stock) {
        wanted = (struct warm_stock){change > 0 ? wanted.order : stock->order, stock->count};
        g_array_remove_index(pool->stocks,
                             (guint)(stock - (struct warm_stock *)pool->stocks->data));
    }
    wanted.count += (size_t)change;
    pool->idle_max += (size_t)change;
    g_array_append_vals(pool->stocks, &wanted, wanted.count > 0);
    if (wanted.count == 0) {
        free_idle_if(pool, is_suited, &wanted.order);
    }
    while (pool->idle.length > pool->idle_max && make_room(pool)) {
    }
}

void sandbox_pool_keep_warm(struct sandbox_pool *pool, struct layer_list layers,
                            const struct limits *limits, int64_t change)
{
    struct keeper_open order;
    struct error err;
    if (!pool_make_order(layers, limits, &order, &err)) {
        log_warning("cannot keep a sandbox warm: %s", err.message);
        return;
    }
    change_stock(pool, &order, change);
    restock_after(pool, 0);
}

static void drop_spares(void *context)
{
    struct sandbox_pool *pool = context;
    if (pool->spares.count > 0) {
        change_stock(pool, &pool->spares.order, -(int64_t)pool->spares.count);
    }
    pool->spares.count = 0;
}

static void expect_more_like(struct sandbox_pool *pool, const struct keeper_open *order,
                             bool was_ready)
{
    if (!suits(&pool->spares.order, &order->root, &order->limits)) {
        drop_spares(pool);
    }
    size_t count = pool->spares.count;
    size_t most = order->root.runtime == RUNTIME_NAMESPACE ? SPARES_MAX : COSTLY_SPARES_MAX;
    if (!was_ready && count < most) {
        pool->spares = (struct warm_stock){*order, MAX(2 * count, 1)};
        change_stock(pool, order, (int64_t)(pool->spares.count - count));
    }
    alarm_set(pool->spares_expiry, SPARES_MS);
}

/* Ready beats the right limits, and even a sandbox in the making beats a new keeper. 0: no use. */
static int merit(const struct keeper *keeper, const struct keeper_open *order)
{
    if (!suits(order, &keeper->root, &keeper->limits)) {
        return 0;
    }
    return 1 + 2 * !keeper->preparing + keeper_limits_equal(&keeper->limits, &order->limits);
}

struct keeper *pool_take(struct sandbox_pool *pool, const struct keeper_open *order,
                         struct error *err)
{
    const int perfect = 4;
    struct keeper *best = NULL;
    int best_merit = 0;
    for (GList *link = pool->idle.head; link && best_merit < perfect; link = link->next) {
        int its_merit = merit(link->data, order);
        if (its_merit > best_merit) {
            best = link->data;
            best_merit = its_merit;
        }
    }
    g_queue_remove(&pool->idle, best);
    if (order->root.kind == ROOT_LAYERS) {
        metrics_add(METRIC_TAKES, 1, !best ? "cold" : best->preparing ? "warming" : "warm");
    }
    if (order->root.is_live) {
        expect_more_like(pool, order, best && !best->preparing);
        restock_after(pool, FIRST_COMMAND_MS);
    } else if (best) {
        restock_after(pool, 0);
    }
    return best ?: keeper_open(pool->base, pool->launcher, order, err);
}

void pool_give_back(struct sandbox_pool *pool, struct keeper *keeper)
{
    if (keeper->root.kind != ROOT_LAYERS || keeper->is_seeded || !make_room(pool)) {
        keeper_free(keeper);
        return;
    }
    if (keeper->root.runtime != RUNTIME_NAMESPACE) {
        trim_costly(pool);
    }
    /* One that is still in the making has seen no job. */
    if (!keeper->preparing) {
        const struct keeper *spare = g_queue_peek_head(&pool->idle);
        bool can_wait = spare && !spare->preparing &&
                        keeper_limits_suit(keeper->root.runtime, &spare->limits, &keeper->limits) &&
                        is_same_root(&spare->root, &keeper->root);
        keeper_request(keeper, KEEPER_RECYCLE, can_wait ? clock_boot_ms() + COURTESY_MS : 0);
    }
    shelve(pool, keeper);
}
