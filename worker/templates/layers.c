#include "worker/templates/layers.h"

#include "lib/loop/alarm.h"
#include "lib/metrics/scrape.h"
#include "lib/tar/layer.h"
#include "worker/sandbox/layer.h"

/* One template's many layers leave room for another's. */
#define FETCHES_MAX 8
#define FETCHES_PER_HOLD 3

/* Jobs get four fifths of the disk by default, and layers in use at most twice worker.cache. */
#define USUAL_PARTS_OF_DISK 10

/* How often what is arriving is weighed. */
#define WEIGH_MS 100

enum presence {
    ABSENT,
    ARRIVING,
    PRESENT,
    LEAVING,
};

struct layer {
    struct layers *layers;
    struct digest_hex name;
    struct layer_origin origin; /* known once it has been held */
    enum presence presence;
    int64_t bytes;
    size_t holds;
    struct fetch *fetch;
    struct error failure; /* of the last fetch, until its holds have been told; or of kind 0 */
    GList link;           /* in `unused`, while it is present and not held */
};

struct layers {
    const struct worker_services *services;
    struct pool *threads;
    struct alarm *review;
    GHashTable *all; /* by name */
    GQueue unused;   /* the least recently used first */
    GQueue waiting;  /* of holds */
    int64_t bytes, most_bytes;
    int64_t exempt_bytes; /* of `bytes` */
    int64_t wanted_bytes; /* free on the disk, for a fetch that may have failed for want of them */
    size_t fetches, evictions;
    bool may_evict;
};

struct layer_hold {
    struct layers *layers;
    GPtrArray *held, *names;
    bool is_waiting;
    size_t culprit;
    void (*done)(void *context, const struct error *err);
    void *context;
};

static struct layer *layer_add(struct layers *layers, const char *name)
{
    struct layer *layer = g_new0(struct layer, 1);
    layer->layers = layers;
    layer->link.data = layer;
    g_strlcpy(layer->name.text, name, sizeof layer->name.text);
    g_hash_table_insert(layers->all, layer->name.text, layer);
    return layer;
}

/* After any change to its presence or its holds. May free it. */
static void put_away(struct layer *layer)
{
    if (layer->holds > 0) {
        return;
    }
    if (layer->presence == PRESENT) {
        g_queue_push_tail_link(&layer->layers->unused, &layer->link);
    } else if (layer->presence == ARRIVING) {
        fetch_cancel(layer->fetch);
    } else if (layer->presence == ABSENT) {
        g_hash_table_remove(layer->layers->all, layer->name.text);
    }
}

static void become(struct layer *layer, enum presence presence)
{
    layer->presence = presence;
    layer->layers->bytes += presence == PRESENT ? layer->bytes : 0;
    put_away(layer);
}

static bool is_overfull(const struct layers *layers)
{
    return layers->bytes - layers->exempt_bytes > layers->most_bytes;
}

static int64_t free_bytes(const struct layers *layers)
{
    return host_free_disk(layers->services->host);
}

void layers_review(struct layers *layers)
{
    alarm_set(layers->review, 0);
}

/* Where microVMs run, a layer may also have a disk image, of about its own size. */
static int64_t with_image(const struct layers *layers, int64_t bytes)
{
    return layers->services->settings->worker.runtimes & RUNTIME_BIT(RUNTIME_MICROVM) ? 2 * bytes
                                                                                      : bytes;
}

static void on_fetched(void *context, int64_t bytes, const struct error *err)
{
    struct layer *layer = context;
    layer->layers->fetches--;
    layer->bytes = with_image(layer->layers, bytes);
    layer->failure = err ? *err : (struct error){0};
    if (err && err->kind == ERROR_TOO_LARGE && layer->layers->most_bytes < LAYER_MAX_BYTES) {
        error_record_context(&layer->failure, "too large for worker.cache");
    } else if (err && err->kind == ERROR_SYSTEM) {
        /* What it wrote is removed, and then the disk no longer looks full. */
        layer->layers->wanted_bytes = MAX(layer->layers->wanted_bytes, 2 * bytes);
    } else if (!err && bytes > 0) {
        log_info("fetched layer sha256:%s, %s", layer->origin.digest.text,
                 units_round_size(bytes).text);
    }
    layers_review(layer->layers);
    become(layer, !err && bytes > 0 ? PRESENT : ABSENT);
}

static void start_fetch(struct layer *layer)
{
    struct layers *layers = layer->layers;
    int64_t most_bytes = layer->origin.form == FORM_BASE ? LAYER_MAX_BYTES
                                                         : MIN(layers->most_bytes, LAYER_MAX_BYTES);
    layer->fetch = fetch_start(layers->services, layers->threads, &layer->origin, most_bytes,
                               on_fetched, layer, &layer->failure);
    if (layer->fetch) {
        layers->fetches++;
        layer->presence = ARRIVING;
    } else {
        layers_review(layers);
    }
}

static void fetch_for(void *data, void *context)
{
    const struct layer_hold *hold = data;
    const struct layers *layers = context;
    size_t arriving = 0;
    for (guint i = 0; i < hold->held->len && arriving < FETCHES_PER_HOLD; i++) {
        struct layer *layer = hold->held->pdata[i];
        if (layer->presence == ABSENT && layer->failure.kind == 0 &&
            layers->fetches < FETCHES_MAX) {
            start_fetch(layer);
        }
        arriving += layer->presence == ARRIVING;
    }
}

static void on_evicted(void *context, const struct error *err)
{
    struct layer *layer = context;
    if (err) {
        log_warning("evict a layer: %s", err->message);
    }
    layer->layers->evictions--;
    layers_review(layer->layers);
    /* One that is still on the disk is found again at the next start. */
    become(layer, ABSENT);
}

static void evict_one(struct layers *layers)
{
    struct layer *layer = g_queue_pop_head_link(&layers->unused)->data;
    struct error err;
    layer->presence = LEAVING;
    layers->bytes -= layer->bytes;
    layers->evictions++;
    if (!layer_evict(layers->services->sandboxes, layer->name.text, on_evicted, layer, &err)) {
        on_evicted(layer, &err);
    }
}

/* What it takes of worker.cache. */
static int64_t weight_of(const struct layer *layer)
{
    return layer->origin.form == FORM_BASE ? 0
           : layer->presence == ARRIVING   ? fetch_bytes_so_far(layer->fetch)
           : layer->presence == PRESENT    ? layer->bytes
                                           : 0;
}

/* Of the layers that are held, other than by `except`, which may be NULL. */
static int64_t weight_in_use(const struct layers *layers, const struct layer_hold *except)
{
    int64_t bytes = 0;
    GHashTableIter at;
    void *value;
    for (g_hash_table_iter_init(&at, layers->all); g_hash_table_iter_next(&at, NULL, &value);) {
        const struct layer *layer = value;
        bytes += layer->holds > 0 && !(except && g_ptr_array_find(except->held, layer, NULL))
                     ? weight_of(layer)
                     : 0;
    }
    return bytes;
}

/*
 * A layer's size is only known at its end. So once those in use fill the cache, the holds that wait
 * give way, the latest first; but the earliest goes on while the others' layers fit.
 */
static bool must_give_way(const struct layer_hold *hold)
{
    const struct layers *layers = hold->layers;
    return hold == layers->waiting.tail->data &&
           weight_in_use(layers, layers->waiting.length == 1 ? hold : NULL) > layers->most_bytes;
}

/* Whether its wait is over. If so, *err is of kind 0 or says why it is in vain. */
static bool is_decided(struct layer_hold *hold, struct error *err)
{
    int64_t most_bytes = hold->layers->most_bytes;
    int64_t bytes = 0;
    bool is_whole = true;
    for (hold->culprit = 0; hold->culprit < hold->held->len; hold->culprit++) {
        const struct layer *layer = hold->held->pdata[hold->culprit];
        if (layer->failure.kind != 0) {
            *err = layer->failure;
            return true;
        }
        is_whole &= layer->presence == PRESENT;
        bytes += weight_of(layer);
        if (bytes > most_bytes) {
            error_record(err, ERROR_TOO_LARGE,
                         "the job's layers and mounts are larger than %s; raise worker.cache",
                         units_round_size(most_bytes).text);
            return true;
        }
    }
    *err = (struct error){0};
    if (!is_whole && hold->is_waiting && must_give_way(hold)) {
        hold->culprit = 0;
        error_record(err, ERROR_UNAVAILABLE, "the layers of other jobs fill worker.cache");
    }
    return is_whole || err->kind != 0;
}

static void let_go(void *element)
{
    struct layer *layer = element;
    layer->holds--;
    put_away(layer);
}

/* A callback may release any hold, so the search starts anew after each. */
static bool tell_one(struct layers *layers)
{
    for (GList *link = layers->waiting.head; link; link = link->next) {
        struct layer_hold *hold = link->data;
        struct error err;
        if (is_decided(hold, &err)) {
            g_queue_delete_link(&layers->waiting, link);
            hold->is_waiting = false;
            if (err.kind != 0) {
                g_ptr_array_set_size(hold->held, 0);
            }
            hold->done(hold->context, err.kind != 0 ? &err : NULL);
            return true;
        }
    }
    return false;
}

static void review(void *context)
{
    struct layers *layers = context;
    while (tell_one(layers)) {
    }
    g_queue_foreach(&layers->waiting, fetch_for, layers);
    if (layers->fetches > 0 && !alarm_is_set(layers->review)) {
        alarm_set(layers->review, WEIGH_MS);
    }
    if (!layers->may_evict || layers->evictions > 0) {
        return;
    }
    if (layers->unused.length > 0 &&
        (is_overfull(layers) || free_bytes(layers) < layers->wanted_bytes ||
         host_disk_is_full(layers->services->host))) {
        evict_one(layers);
    } else {
        layers->wanted_bytes = 0;
    }
}

static void put_metrics(void *context, struct metrics_page *page)
{
    const struct layers *layers = context;
    metrics_put(page, METRIC_LAYER_BYTES, layers->bytes - layers->exempt_bytes);
    metrics_put(page, METRIC_LAYER_LIMIT, layers->most_bytes);
}

struct layers *layers_new(const struct worker_services *services, struct error *err)
{
    struct pool *threads = pool_new(services->base, FETCHES_MAX, err);
    if (!threads) {
        return NULL;
    }
    struct layers *layers = g_new(struct layers, 1);
    *layers = (struct layers){services, threads, alarm_new(services->base, review, layers),
                              .all = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free)};
    const GArray *found = launcher_found_layers(services->host->launcher);
    for (guint i = 0; i < found->len; i++) {
        const struct found_layer *row = &g_array_index(found, struct found_layer, i);
        struct layer *layer = layer_add(layers, row->digest);
        layer->bytes = with_image(layers, row->bytes);
        become(layer, PRESENT);
    }
    int64_t room = free_bytes(layers) + layers->bytes;
    layers->most_bytes = services->settings->worker.cache_bytes ?: room / USUAL_PARTS_OF_DISK;
    scrape_attach(put_metrics, layers);
    return layers;
}

void layers_free(struct layers *layers)
{
    if (!layers) {
        return;
    }
    scrape_detach(layers);
    layers->may_evict = false;
    while (layers->fetches + layers->evictions > 0) {
        event_base_loop(layers->services->base, EVLOOP_ONCE);
    }
    pool_free(layers->threads);
    alarm_free(layers->review);
    g_hash_table_unref(layers->all);
    g_free(layers);
}

struct layer_hold *layers_hold(struct layers *layers, const struct layer_origin *origins,
                               size_t count, void (*done)(void *context, const struct error *err),
                               void *context)
{
    struct layer_hold *hold = g_new(struct layer_hold, 1);
    *hold = (struct layer_hold){layers, g_ptr_array_new_with_free_func(let_go), g_ptr_array_new(),
                                .done = done, .context = context};
    for (size_t i = 0; i < count; i++) {
        struct digest_hex name = layer_name(&origins[i]);
        struct layer *layer =
            g_hash_table_lookup(layers->all, name.text) ?: layer_add(layers, name.text);
        if (layer->holds++ == 0 && layer->presence == PRESENT) {
            g_queue_unlink(&layers->unused, &layer->link);
        }
        layer->origin = origins[i];
        /* A hosted sandbox comes with its root. */
        if (layers->services->host->hosted) {
            layer->presence = PRESENT;
        }
        if (layer->origin.form != FORM_BASE) {
            metrics_add(METRIC_CACHE_LOOKUPS, 1, "layer",
                        layer->presence == PRESENT ? "hit" : "miss");
        }
        g_ptr_array_add(hold->held, layer);
        g_ptr_array_add(hold->names, layer->name.text);
    }
    struct error err;
    hold->is_waiting = !is_decided(hold, &err) || err.kind != 0;
    if (hold->is_waiting) {
        g_queue_push_tail(&layers->waiting, hold);
        layers_review(layers);
    }
    return hold;
}

bool layer_hold_is_ready(const struct layer_hold *hold)
{
    return !hold->is_waiting;
}

const char *const *layer_hold_names(const struct layer_hold *hold)
{
    return (const char *const *)hold->names->pdata;
}

void layer_hold_exempt(const struct layer_hold *hold)
{
    hold->layers->exempt_bytes = ((struct layer *)hold->held->pdata[0])->bytes;
    hold->layers->may_evict = true;
    layers_review(hold->layers);
}

size_t layer_hold_culprit(const struct layer_hold *hold)
{
    return hold->culprit;
}

void layer_hold_release(struct layer_hold *hold)
{
    if (!hold) {
        return;
    }
    struct layers *layers = hold->layers;
    g_queue_remove(&layers->waiting, hold);
    g_ptr_array_unref(hold->held);
    g_ptr_array_unref(hold->names);
    g_free(hold);
    if (is_overfull(layers)) {
        layers_review(layers);
    }
}
