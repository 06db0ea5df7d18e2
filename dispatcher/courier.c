#include "dispatcher/courier.h"

#include <errno.h>
#include <inttypes.h>

#include "dispatcher/signing.h"
#include "lib/base/clock.h"
#include "lib/http/client.h"
#include "lib/loop/alarm.h"
#include "lib/metrics/metrics.h"
#include "schemas/trace.h"
#include "schemas/webhook.h"
#include "state/events.h"

/* Each has a thread, so none waits for another. lua/hooks.lua bounds a receiver's share of them. */
#define MAX_PARCELS 512

/* For leases that another dispatcher took and lost, and after a failure. */
#define RECHECK_MS (2 * SECOND_MS)
#define STOP_GRACE_MS SECOND_MS

#define FIRST_PAUSE_MS SECOND_MS
#define PAUSE_GROWTH 3
#define LONGEST_PAUSE_MS (6 * HOUR_MS)

struct courier {
    struct services *services;
    struct pool *pool;
    struct watch *watch;
    struct alarm *alarm;
    GQueue flying;
    GPtrArray *landed, *reporting; /* parcels whose tries are yet to be recorded, or are being */
    int64_t asked_ms;              /* 0 unless a call to Redis is out */
    bool has_news, is_stopping;
};

struct parcel {
    struct hook_try try; /* first, so that a list of parcels is one of tries */
    struct courier *courier;
    GList link; /* in `flying` */
    GString *body;
    GPtrArray *keys;
    struct http_egress egress;
    _Atomic int64_t until_ms;
    int64_t asked_pause_ms; /* by Retry-After */
    struct error err;       /* of kind 0 if it was delivered */
};

static void parcel_free(void *pointer)
{
    struct parcel *parcel = pointer;
    hook_try_clear(&parcel->try);
    if (parcel->body) {
        g_string_free(parcel->body, true);
    }
    g_clear_pointer(&parcel->keys, g_ptr_array_unref);
    g_free((void *)parcel->egress.guard);
    g_free(parcel);
}

static void wake(void *context)
{
    struct courier *courier = context;
    courier->has_news = true;
    if (courier->asked_ms == 0) {
        alarm_set(courier->alarm, 0);
    }
}

/* 1 s, 3 s, 9 s and so on, less up to a fifth so that what failed together spreads out. */
static int64_t choose_pause_ms(const struct parcel *parcel)
{
    const struct hook_try *try = &parcel->try;
    const struct courier *courier = parcel->courier;
    if (parcel->err.errnum == ECANCELED && courier->is_stopping) {
        return 0;
    }
    int64_t pause_ms = FIRST_PAUSE_MS;
    for (int64_t number = 1; number < try->number; number++) {
        pause_ms = MIN(pause_ms * PAUSE_GROWTH, LONGEST_PAUSE_MS);
    }
    pause_ms = MAX(pause_ms - g_random_int_range(0, (int)(pause_ms / 5)), parcel->asked_pause_ms);
    bool is_hopeless = parcel->err.kind == ERROR_FORBIDDEN || parcel->err.kind == ERROR_NOT_FOUND;
    int64_t left_ms =
        courier->services->settings->egress.webhook_retry_ms - try->age_ms - try->took_ms;
    return is_hopeless || left_ms <= 0 ? -1 : MIN(pause_ms, left_ms);
}

static void land(void *context)
{
    struct parcel *parcel = context;
    struct courier *courier = parcel->courier;
    if (parcel->err.kind != 0) {
        parcel->try.error = g_strdup(parcel->err.message);
        parcel->try.pause_ms = choose_pause_ms(parcel);
    }
    metrics_add(METRIC_WEBHOOK_TRIES, 1,
                parcel->err.kind == 0      ? "delivered"
                : parcel->try.pause_ms < 0 ? "failed"
                                           : "retried");
    g_queue_unlink(&courier->flying, &parcel->link);
    g_ptr_array_add(courier->landed, parcel);
    wake(courier);
}

static char **make_headers(const struct parcel *parcel)
{
    int64_t now = clock_wall_ms() / SECOND_MS;
    g_autoptr(GString) text = g_string_new("content-type: application/json\n");
    g_string_append_printf(
        text, "webhook-id: %s\nwebhook-timestamp: %" PRId64 "\nwebhook-signature:", parcel->try.id,
        now);
    for (guint i = 0; i < parcel->keys->len; i++) {
        g_autofree char *signature =
            webhook_sign(parcel->keys->pdata[i], parcel->try.id, now, parcel->body);
        g_string_append_printf(text, " %s", signature);
    }
    g_auto(GStrv) tracing = trace_headers(parcel->try.trace);
    for (char **header = tracing; *header; header++) {
        g_string_append_printf(text, "\n%s", *header);
    }
    return g_strsplit(text->str, "\n", -1);
}

/* The answer's body is never read, so nothing of an internal server's comes back to a user. */
static void judge_answer(struct parcel *parcel, const struct http_client *client)
{
    unsigned status = http_client_status(client);
    const char *after = http_client_header(client, "Retry-After") ?: "";
    int64_t seconds = CLAMP(g_ascii_strtoll(after, NULL, 10), 0, LONGEST_PAUSE_MS / SECOND_MS);
    parcel->asked_pause_ms = seconds * SECOND_MS;
    parcel->try.status = status;
    if (status / 100 != 2) {
        error_record(&parcel->err, status == 410 ? ERROR_NOT_FOUND : ERROR_UNAVAILABLE,
                     "the receiver answered %u%s", status,
                     status / 100 == 3 ? "; redirects are not followed" : "");
    }
}

static void post(void *context)
{
    struct parcel *parcel = context;
    int64_t since_ms = clock_boot_ms();
    g_auto(GStrv) headers = make_headers(parcel);
    struct http_call call = {"POST",
                             parcel->try.url,
                             (const char *const *)headers,
                             parcel->body->str,
                             .body_size = (int64_t)parcel->body->len,
                             .egress = &parcel->egress};
    /* A kept connection would have passed another project's guard. */
    struct http_client *client = http_client_new();
    if (http_client_start(client, &call, &parcel->err)) {
        judge_answer(parcel, client);
    }
    http_client_free(client);
    parcel->try.took_ms = clock_boot_ms() - since_ms;
}

static void on_keys(void *context, GPtrArray *keys, const struct error *err)
{
    struct parcel *parcel = context;
    if (err) {
        error_record(&parcel->err, ERROR_UNAVAILABLE, "not sent: its signing secret is unreadable");
        log_about(LOG_LEVEL_WARNING,
                  LOG_FIELDS(.project = parcel->try.project, .webhook = parcel->try.id),
                  "read the signing secret: %s", err->message);
        land(parcel);
    } else {
        parcel->keys = g_ptr_array_ref(keys);
        pool_run(parcel->courier->pool, post, land, parcel);
    }
}

static void on_project(void *context, const struct catalog_entry *entry, const struct error *err)
{
    struct parcel *parcel = context;
    struct services *services = parcel->courier->services;
    const struct egress_settings *settings = &services->settings->egress;
    if (err) {
        error_record(&parcel->err, err->kind, "not sent: its project cannot be read");
        land(parcel);
        return;
    }
    parcel->egress = (struct http_egress){
        surroundings_guard(services->surroundings, entry->project->allow_private), settings->pem.ca,
        settings->timeout_ms, &parcel->until_ms, NULL};
    webhook_keys_find(services, parcel->try.project, on_keys, parcel);
}

/* Time enough to look the project up, and to send the largest body slowly. */
static int64_t lease_ms(const struct courier *courier)
{
    return courier->services->settings->egress.timeout_ms * 4 / 3 + 2 * SECOND_MS;
}

static void launch(struct courier *courier, const struct redis_reply *item)
{
    struct catalog *catalog = courier->services->catalog;
    struct parcel *parcel = g_new(struct parcel, 1);
    *parcel = (struct parcel){.courier = courier,
                              .link.data = parcel,
                              .until_ms =
                                  courier->is_stopping ? 0 : courier->asked_ms + lease_ms(courier)};
    g_queue_push_tail_link(&courier->flying, &parcel->link);
    const struct redis_reply *event = hook_try_read(item, &parcel->try);
    parcel->body = stored_event_format(parcel->try.project, event, true, &parcel->err);
    if (parcel->body) {
        catalog_find(catalog, catalog_project_name(parcel->try.project), on_project, parcel);
    } else {
        land(parcel);
    }
}

static int64_t room_of(const struct courier *courier)
{
    return courier->is_stopping ? 0 : MAX_PARCELS - (int64_t)courier->flying.length;
}

static void on_taken(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct courier *courier = context;
    struct hook_share share = state_hooks_take_read(reply);
    /* After a failure the tries are told again, unless there is no time left for that. */
    if (!err || courier->is_stopping) {
        g_ptr_array_set_size(courier->reporting, 0);
    }
    for (size_t i = 0; i < redis_count(share.items); i++) {
        launch(courier, redis_at(share.items, i));
    }
    courier->asked_ms = 0;
    bool is_waiting = err || share.next_ms < 0 || room_of(courier) == 0;
    bool is_due = courier->has_news && (!err || courier->is_stopping);
    alarm_set(courier->alarm, is_due       ? 0
                              : is_waiting ? RECHECK_MS
                                           : MIN(share.next_ms, RECHECK_MS));
}

static void take(void *context)
{
    struct courier *courier = context;
    courier->has_news = false;
    while (courier->landed->len > 0) {
        g_ptr_array_add(courier->reporting, g_ptr_array_steal_index_fast(courier->landed, 0));
    }
    if (!courier->is_stopping || courier->reporting->len > 0) {
        courier->asked_ms = clock_boot_ms();
        state_hooks_take(courier->services->state, courier->reporting, room_of(courier),
                         lease_ms(courier), on_taken, courier);
    }
}

struct courier *courier_new(struct services *services, struct error *err)
{
    struct pool *pool = pool_new(services->base, MAX_PARCELS, err);
    if (!pool) {
        return NULL;
    }
    struct courier *courier = g_new(struct courier, 1);
    *courier = (struct courier){
        .services = services,
        .pool = pool,
        .watch = watch_new(services->watches, "webhooks", wake, courier),
        .alarm = alarm_new(services->base, take, courier),
        .landed = g_ptr_array_new_with_free_func(parcel_free),
        .reporting = g_ptr_array_new_with_free_func(parcel_free),
    };
    return courier;
}

void courier_stop(struct courier *courier)
{
    courier->is_stopping = true;
    for (GList *link = courier->flying.head; link; link = link->next) {
        struct parcel *parcel = link->data;
        parcel->until_ms = MIN(parcel->until_ms, clock_boot_ms() + STOP_GRACE_MS);
    }
}

bool courier_is_stopped(const struct courier *courier)
{
    return courier->flying.length + courier->landed->len + courier->reporting->len == 0;
}

void courier_free(struct courier *courier)
{
    if (courier) {
        courier_stop(courier);
        pool_free(courier->pool);
        watch_free(courier->watch);
        alarm_free(courier->alarm);
        g_ptr_array_unref(courier->landed);
        g_ptr_array_unref(courier->reporting);
        g_free(courier);
    }
}
