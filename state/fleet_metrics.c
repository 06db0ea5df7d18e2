#include "state/fleet_metrics.h"

#include "lib/base/clock.h"
#include "lib/loop/alarm.h"
#include "state/scripts.h"
#include "state/steering.h"

#define SCHEDULES_PER_CALL 200

/* Half of what Prometheus allows by default, so that it still gets the process's own figures. */
#define PATIENCE_MS (5 * SECOND_MS)

/* Schedules come last and stop here, so that no crowd of them can cost a scrape its queues. */
#define SCHEDULES_PATIENCE_MS (3 * SECOND_MS)

struct tenant {
    char *name;
    int64_t schedules, shown;
};

/* It always has one call out, so it outlives a `done` that the deadline has brought. */
struct reading {
    struct state *state;
    int64_t most_schedules;
    fleet_metrics_done *done; /* NULL once it has fired */
    void *context;
    struct alarm *deadline;
    struct metrics_page *page;
    int64_t schedules_end_ms;
    GArray *tenants;
    guint position; /* of the one at hand */
};

static void answer(struct reading *reading, bool is_whole)
{
    struct metrics_page *page = is_whole ? g_steal_pointer(&reading->page) : metrics_page_new();
    fleet_metrics_done *done = reading->done;
    reading->done = NULL;
    metrics_put(page, METRIC_FLEET_READ, is_whole);
    done(reading->context, page);
}

static void on_deadline(void *reading)
{
    answer(reading, false);
}

static void end(struct reading *reading, bool is_whole)
{
    if (reading->done) {
        answer(reading, is_whole);
    }
    alarm_free(reading->deadline);
    metrics_page_free(reading->page);
    g_array_unref(reading->tenants);
    g_free(reading);
}

/* False if that has ended the reading. */
static bool take_reply(struct reading *reading, const struct error *err)
{
    bool goes_on = !err && reading->done;
    if (!goes_on) {
        end(reading, false);
    }
    return goes_on;
}

static int64_t number_at(const struct redis_reply *list, size_t index)
{
    return redis_number(redis_at(list, index));
}

static struct tenant *tenant_at_hand(const struct reading *reading)
{
    return &g_array_index(reading->tenants, struct tenant, reading->position);
}

/* Schedules. */

static void put_schedule(struct metrics_page *page, const char *project,
                         const struct redis_reply *row)
{
    static const enum metric times[] = {METRIC_SCHEDULE_SUCCESS, METRIC_SCHEDULE_FAILURE,
                                        METRIC_SCHEDULE_NEXT};
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++) {
        if (number_at(row, i + 1) > 0 || times[i] == METRIC_SCHEDULE_SUCCESS) {
            metrics_put(page, times[i], (double)number_at(row, i + 1) / 1000, project,
                        redis_text(redis_at(row, 0)));
        }
    }
}

static void read_schedules(struct reading *reading, const char *after);

static void on_schedules(void *context, const struct redis_reply *rows, const struct error *err)
{
    struct reading *reading = context;
    if (!take_reply(reading, err)) {
        return;
    }
    struct tenant *tenant = tenant_at_hand(reading);
    size_t count = redis_count(rows);
    for (size_t i = 0; i < count; i++, tenant->shown++) {
        put_schedule(reading->page, tenant->name, redis_at(rows, i));
    }
    /* The rest were deleted meanwhile. */
    tenant->schedules = count == 0 ? tenant->shown : tenant->schedules;
    read_schedules(reading, redis_text(redis_at(redis_at(rows, count - 1), 0)));
}

static void read_schedules(struct reading *reading, const char *after)
{
    for (; reading->position < reading->tenants->len; reading->position++, after = "") {
        const struct tenant *tenant = tenant_at_hand(reading);
        int64_t wanted = MIN(tenant->schedules, reading->most_schedules) - tenant->shown;
        if (wanted > 0 && clock_boot_ms() < reading->schedules_end_ms) {
            struct redis_words *words = state_words_about(reading->state, tenant->name, after);
            redis_add_number(words, MIN(wanted, SCHEDULES_PER_CALL));
            state_run(reading->state, SCRIPT_METRICS_SCHEDULES, words, on_schedules, reading);
            return;
        }
        metrics_put(reading->page, METRIC_SCHEDULES, tenant->schedules, tenant->name);
        metrics_put(reading->page, METRIC_SCHEDULES_OMITTED, tenant->schedules - tenant->shown,
                    tenant->name);
    }
    end(reading, true);
}

/* Projects. */

static void read_project(struct reading *reading);

static void on_project(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct reading *reading = context;
    if (!take_reply(reading, err)) {
        return;
    }
    struct tenant *tenant = tenant_at_hand(reading);
    tenant->schedules = number_at(reply, 0);
    metrics_put(reading->page, METRIC_WEBHOOK_BYTES, number_at(reply, 1), tenant->name);
    for (size_t i = 0; i < redis_count(redis_at(reply, 2)); i++) {
        const struct redis_reply *row = redis_at(redis_at(reply, 2), i);
        metrics_put(reading->page, METRIC_FINISHED, number_at(row, 2), tenant->name,
                    redis_text(redis_at(row, 0)), redis_text(redis_at(row, 1)));
    }
    reading->position++;
    read_project(reading);
}

static void put_queue(struct metrics_page *page, const char *project, const json_t *queue)
{
    static const struct {
        enum metric metric;
        const char *field;
        double per_unit;
    } figures[] = {
        {METRIC_QUEUE_WAITING, "waiting", 1},     {METRIC_QUEUE_DELAYED, "delayed", 1},
        {METRIC_QUEUE_RUNNING, "running", 1},     {METRIC_QUEUE_WORKERS, "workers", 1},
        {METRIC_QUEUE_OLDEST, "oldest_ms", 1000},
    };
    const char *name = json_string_value(json_object_get(queue, "name"));
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
        double value = json_number_value(json_object_get(queue, figures[i].field));
        metrics_put(page, figures[i].metric, value / figures[i].per_unit, project, name);
    }
    metrics_put(page, METRIC_QUEUE_PAUSED, json_is_true(json_object_get(queue, "paused")), project,
                name);
}

static void on_queues(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct reading *reading = context;
    if (!take_reply(reading, err)) {
        return;
    }
    const char *project = tenant_at_hand(reading)->name;
    json_auto_t *queues = overview_queues(reply);
    for (size_t i = 0; i < json_array_size(queues); i++) {
        put_queue(reading->page, project, json_array_get(queues, i));
    }
    struct redis_words *words = state_words(reading->state);
    redis_add_text(words, project);
    state_run(reading->state, SCRIPT_METRICS_PROJECT, words, on_project, reading);
}

static int by_fewest_schedules(const void *one, const void *other)
{
    return (int)(((const struct tenant *)one)->schedules -
                 ((const struct tenant *)other)->schedules);
}

static void read_project(struct reading *reading)
{
    if (reading->position < reading->tenants->len) {
        state_overview(reading->state, tenant_at_hand(reading)->name, on_queues, reading);
    } else {
        g_array_sort(reading->tenants, by_fewest_schedules);
        reading->position = 0;
        read_schedules(reading, "");
    }
}

static void on_fleet(void *context, const struct redis_reply *reply, const struct error *err)
{
    static const enum metric figures[] = {METRIC_WORKERS, METRIC_OUTBOX_EVENTS, METRIC_OUTBOX_BYTES,
                                          METRIC_REDIS_USED, METRIC_REDIS_MAX};
    struct reading *reading = context;
    if (!take_reply(reading, err)) {
        return;
    }
    const struct redis_reply *names = redis_at(reply, 0);
    for (size_t i = 0; i < redis_count(names); i++) {
        struct tenant tenant = {.name = g_strdup(redis_text(redis_at(names, i)))};
        g_array_append_val(reading->tenants, tenant);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
        metrics_put(reading->page, figures[i], number_at(reply, i + 1));
    }
    read_project(reading);
}

static void clear_tenant(void *tenant)
{
    g_free(((struct tenant *)tenant)->name);
}

void fleet_metrics_read(struct event_base *base, struct state *state, int64_t most_schedules,
                        fleet_metrics_done *done, void *context)
{
    struct reading *reading = g_new(struct reading, 1);
    *reading = (struct reading){state,
                                most_schedules,
                                done,
                                context,
                                .deadline = alarm_new(base, on_deadline, reading),
                                .page = metrics_page_new(),
                                .schedules_end_ms = clock_boot_ms() + SCHEDULES_PATIENCE_MS,
                                .tenants = g_array_new(false, false, sizeof(struct tenant))};
    g_array_set_clear_func(reading->tenants, clear_tenant);
    alarm_set(reading->deadline, PATIENCE_MS);
    state_run(state, SCRIPT_METRICS_FLEET, state_words(state), on_fleet, reading);
}
