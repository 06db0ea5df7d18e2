#include "dispatcher/scheduler.h"

#include <string.h>

#include "dispatcher/delivery.h"
#include "lib/base/cleanup.h"
#include "lib/base/id.h"
#include "lib/loop/alarm.h"
#include "state/schedules.h"

#define MOST_ERRANDS 1000
#define MOST_HELD_BYTES (32 * MIB)
#define REPORTS_PER_CALL 100

/* In case a notice is lost, or Redis's clock is set. */
#define RECHECK_MS (5 * SECOND_MS)
#define RETRY_MS 200

struct scheduler {
    struct services *services;
    struct id name;
    struct watch *watch;
    struct alarm *alarm;
    GHashTable *zones;
    int64_t zones_expiry_ms; /* so that new tzdata needs no restart */
    GPtrArray *reports;      /* of errands that are over */
    int64_t sending, sending_bytes;
    bool is_asking, has_news;
};

struct tick {
    struct errand *errand;
    int64_t at_ms;
    char *json;
};

/* Ticks of one project, which go to Kafka together. */
struct volley {
    struct scheduler *scheduler;
    char *project;
    GArray *ticks;
    struct submission *runs; /* one for each tick, once the project has been read */
};

bool submission_init_tick(struct submission *submission, const struct schedule *schedule,
                          int64_t tick_ms, const struct project *project, struct error *err)
{
    json_auto_t *document = schedule_run(schedule, tick_ms);
    if (schedule->pipeline) {
        CLEANUP(pipeline_drop)
        struct pipeline *pipeline = pipeline_read(document, TYPING_STRICT, err);
        return (pipeline && submission_init_pipeline(submission, pipeline, project, NULL, err)) ||
               error_in_field(err, "pipeline");
    }
    CLEANUP(job_drop) struct job *job = job_read(document, TYPING_STRICT, err);
    return (job && submission_init(submission, job, project, err)) || error_in_field(err, "job");
}

static void wake(void *context)
{
    struct scheduler *scheduler = context;
    scheduler->has_news = true;
    if (!scheduler->is_asking) {
        alarm_set(scheduler->alarm, 0);
    }
}

static void report(struct scheduler *scheduler, struct errand *errand, const struct error *failure)
{
    if (failure) {
        struct error err = *failure;
        document_name_field(&err);
        bool may_pass = err.kind == ERROR_UNAVAILABLE || err.kind == ERROR_OVER_QUOTA ||
                        err.kind == ERROR_SYSTEM;
        errand->outcome = may_pass ? ERRAND_FAILED : ERRAND_REFUSED;
        errand->message = g_utf8_make_valid(err.message, -1);
        /* An outage fails every tick, and is logged where it is found. */
        log_about(may_pass ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING,
                  LOG_FIELDS(.project = errand->project, .schedule = errand->name),
                  "a tick has not fired: %s", err.message);
    }
    g_ptr_array_add(scheduler->reports, errand);
    wake(scheduler);
}

static void end_tick(struct scheduler *scheduler, struct tick tick, const struct error *err)
{
    scheduler->sending--;
    scheduler->sending_bytes -= (int64_t)strlen(tick.json);
    g_free(tick.json);
    report(scheduler, tick.errand, err);
}

static struct volley *volley_new(struct scheduler *scheduler, const char *project)
{
    struct volley *volley = g_new(struct volley, 1);
    *volley = (struct volley){scheduler, g_strdup(project),
                              g_array_new(false, false, sizeof(struct tick)), NULL};
    return volley;
}

static void volley_end(struct volley *volley, const struct error *err)
{
    for (guint i = 0; i < volley->ticks->len; i++) {
        end_tick(volley->scheduler, g_array_index(volley->ticks, struct tick, i), err);
        if (volley->runs) {
            submission_clear(&volley->runs[i]);
        }
    }
    g_array_unref(volley->ticks);
    g_free(volley->runs);
    g_free(volley->project);
    g_free(volley);
}

static delivery_done on_delivered;

static void volley_send(struct volley *volley)
{
    struct submissions all = {volley->project, NULL, volley->runs, volley->ticks->len};
    delivery_start(volley->scheduler->services, all, on_delivered, volley);
}

/* A delivery is refused whole, so each tick then goes by itself. */
static void on_delivered(void *context, const struct delivery_report *outcome)
{
    struct volley *volley = context;
    const struct error *err = outcome->err;
    if (err && volley->ticks->len > 1) {
        for (guint i = 0; i < volley->ticks->len; i++) {
            struct volley *single = volley_new(volley->scheduler, volley->project);
            g_array_append_val(single->ticks, g_array_index(volley->ticks, struct tick, i));
            single->runs = g_memdup2(&volley->runs[i], sizeof *single->runs);
            volley_send(single);
        }
        g_array_set_size(volley->ticks, 0);
    }
    volley_end(volley, err);
}

static bool prepare(struct submission *run, struct tick tick, const struct project *project,
                    struct error *err)
{
    json_auto_t *document = document_from_json(tick.json, strlen(tick.json), err);
    CLEANUP(schedule_clear) struct schedule schedule = {0};
    return document && schedule_read(&schedule, document, TYPING_STRICT, err) &&
           submission_init_tick(run, &schedule, tick.at_ms, project, err);
}

static void on_project(void *context, const struct catalog_entry *entry,
                       const struct error *failure)
{
    struct volley *volley = context;
    g_autoptr(GArray) all = g_array_copy(volley->ticks);
    g_array_set_size(volley->ticks, 0);
    volley->runs = g_new0(struct submission, all->len);
    for (guint i = 0; i < all->len; i++) {
        struct tick tick = g_array_index(all, struct tick, i);
        struct error err;
        struct submission *run = &volley->runs[volley->ticks->len];
        if (!failure && prepare(run, tick, entry->project, &err)) {
            g_array_append_val(volley->ticks, tick);
        } else {
            submission_clear(run);
            end_tick(volley->scheduler, tick, failure ?: &err);
        }
    }
    if (volley->ticks->len > 0) {
        volley_send(volley);
    } else {
        volley_end(volley, NULL);
    }
}

static void launch(void *project, void *volley, void *catalog)
{
    catalog_find(catalog, catalog_project_name(project), on_project, volley);
}

/* `volleys` is by project. */
static void start_errand(struct scheduler *scheduler, const struct redis_reply *item,
                         GHashTable *volleys)
{
    struct errand_orders orders;
    struct errand *errand = errand_read(item, &orders);
    struct cron cron;
    struct error err;
    GTimeZone *zone = cron_zones_find(scheduler->zones, orders.timezone, &err);
    if (!zone || !cron_parse(orders.cron, &cron, &err)) {
        /* The dispatcher that took the schedule in could read it. */
        err.kind = ERROR_SYSTEM;
        report(scheduler, errand, &err);
        return;
    }
    errand->leap = cron_leap(&cron, zone, orders.after_ms, orders.until_ms, orders.kept);
    if (!*orders.json) {
        report(scheduler, errand, NULL);
        return;
    }
    struct volley *volley = g_hash_table_lookup(volleys, errand->project);
    if (!volley) {
        volley = volley_new(scheduler, errand->project);
        g_hash_table_insert(volleys, volley->project, volley);
    }
    struct tick tick = {errand, orders.after_ms, g_strdup(orders.json)};
    g_array_append_val(volley->ticks, tick);
    scheduler->sending++;
    scheduler->sending_bytes += (int64_t)strlen(tick.json);
}

static int64_t room_of(const struct scheduler *scheduler)
{
    bool is_full = scheduler->services->is_stopping || scheduler->sending_bytes > MOST_HELD_BYTES;
    return is_full ? 0 : MAX(MOST_ERRANDS - scheduler->sending - scheduler->reports->len, 0);
}

static void on_taken(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct scheduler *scheduler = context;
    int64_t wait_ms;
    const struct redis_reply *items = state_errands_read(reply, &wait_ms);
    if (clock_boot_ms() > scheduler->zones_expiry_ms) {
        g_hash_table_remove_all(scheduler->zones);
        scheduler->zones_expiry_ms = clock_boot_ms() + HOUR_MS;
    }
    g_autoptr(GHashTable) volleys = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < redis_count(items); i++) {
        start_errand(scheduler, redis_at(items, i), volleys);
    }
    g_hash_table_foreach(volleys, launch, scheduler->services->catalog);
    scheduler->is_asking = false;
    if (err) {
        /* Errands or reports may be lost. Under a new name, what it held is handed out again. */
        scheduler->name = id_new();
        wait_ms = RETRY_MS;
    } else if (scheduler->has_news || scheduler->reports->len > 0) {
        wait_ms = 0;
    } else if (wait_ms < 0 || room_of(scheduler) == 0) {
        wait_ms = RECHECK_MS;
    }
    alarm_set(scheduler->alarm, MIN(wait_ms, scheduler->sending ? ERRAND_RENEWAL_MS : RECHECK_MS));
}

static void take(void *context)
{
    struct scheduler *scheduler = context;
    GPtrArray *reports = scheduler->reports;
    bool is_busy = scheduler->sending + reports->len > 0;
    /* A Redis that lost its last seconds may still have errands under the old name. */
    scheduler->name = is_busy ? scheduler->name : id_new();
    struct errand_request request = {
        .dispatcher = scheduler->name.text,
        .is_busy = is_busy,
        .room = room_of(scheduler),
        .reports = (struct errand *const *)reports->pdata,
        .report_count = MIN(reports->len, REPORTS_PER_CALL),
    };
    scheduler->is_asking = true;
    scheduler->has_news = false;
    state_errands_take(scheduler->services->catalog, request, on_taken, scheduler);
    g_ptr_array_remove_range(reports, 0, (guint)request.report_count);
}

struct scheduler *scheduler_new(struct services *services)
{
    struct scheduler *scheduler = g_new(struct scheduler, 1);
    *scheduler = (struct scheduler){
        .services = services,
        .watch = watch_new(services->watches, "schedules", wake, scheduler),
        .alarm = alarm_new(services->base, take, scheduler),
        .zones = cron_zones_new(),
        .reports = g_ptr_array_new_with_free_func(errand_free),
    };
    wake(scheduler);
    return scheduler;
}

void scheduler_free(struct scheduler *scheduler)
{
    if (scheduler) {
        watch_free(scheduler->watch);
        alarm_free(scheduler->alarm);
        g_hash_table_unref(scheduler->zones);
        g_ptr_array_unref(scheduler->reports);
        g_free(scheduler);
    }
}
