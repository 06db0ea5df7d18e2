#include "state/fleet_metrics.h"

#include "lib/loop/alarm.h"
#include "state/scripts.h"
#include "state/steering.h"

#define SCHEDULES_PER_CALL 200

/* Half of what Prometheus allows by default, so that it still gets the process's own figures. */
#define PATIENCE_MS (5 * SECOND_MS)

/* It always has one call out, so it outlives a `done` that the deadline has brought. */
struct reading {
    struct state *state;
    int64_t most_schedules;
    fleet_metrics_done *done; /* NULL once it has fired */
    void *context;
    struct alarm *deadline;
    struct metrics_page *page;
    GPtrArray *projects; /* those still to read; the last is at hand */
    int64_t schedules;   /* of that one, so far */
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
    g_ptr_array_unref(reading->projects);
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

static const char *project_at_hand(const struct reading *reading)
{
    return reading->projects->pdata[reading->projects->len - 1];
}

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

static void put_endings(struct metrics_page *page, const char *project,
                        const struct redis_reply *endings)
{
    for (size_t i = 0; i < redis_count(endings); i++) {
        const struct redis_reply *row = redis_at(endings, i);
        metrics_put(page, METRIC_FINISHED, number_at(row, 2), project, redis_text(redis_at(row, 0)),
                    redis_text(redis_at(row, 1)));
    }
}

static void read_project(struct reading *reading);
static void read_schedules(struct reading *reading, const char *after);

static void on_schedules(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct reading *reading = context;
    if (!take_reply(reading, err)) {
        return;
    }
    const char *project = project_at_hand(reading);
    const struct redis_reply *rows = redis_at(reply, 0);
    for (size_t i = 0; i < redis_count(rows); i++, reading->schedules++) {
        put_schedule(reading->page, project, redis_at(rows, i));
    }
    if (redis_count(rows) == SCHEDULES_PER_CALL) {
        read_schedules(reading, redis_text(redis_at(redis_at(rows, SCHEDULES_PER_CALL - 1), 0)));
        return;
    }
    int64_t total = number_at(reply, 1);
    metrics_put(reading->page, METRIC_SCHEDULES, total, project);
    metrics_put(reading->page, METRIC_SCHEDULES_OMITTED, MAX(total - reading->most_schedules, 0),
                project);
    metrics_put(reading->page, METRIC_WEBHOOK_BYTES, number_at(reply, 2), project);
    put_endings(reading->page, project, redis_at(reply, 3));
    g_ptr_array_remove_index(reading->projects, reading->projects->len - 1);
    read_project(reading);
}

static void read_schedules(struct reading *reading, const char *after)
{
    GPtrArray *words = state_words_about(reading->state, project_at_hand(reading), after);
    redis_add_number(words, MIN(SCHEDULES_PER_CALL, reading->most_schedules - reading->schedules));
    state_run(reading->state, SCRIPT_METRICS_PROJECT, words, on_schedules, reading);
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
    json_auto_t *queues = overview_queues(reply);
    for (size_t i = 0; i < json_array_size(queues); i++) {
        put_queue(reading->page, project_at_hand(reading), json_array_get(queues, i));
    }
    reading->schedules = 0;
    read_schedules(reading, "");
}

static void read_project(struct reading *reading)
{
    if (reading->projects->len > 0) {
        state_overview(reading->state, project_at_hand(reading), on_queues, reading);
    } else {
        end(reading, true);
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
    for (size_t i = redis_count(names); i-- > 0;) {
        g_ptr_array_add(reading->projects, g_strdup(redis_text(redis_at(names, i))));
    }
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
        metrics_put(reading->page, figures[i], number_at(reply, i + 1));
    }
    read_project(reading);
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
                                .projects = g_ptr_array_new_with_free_func(g_free)};
    alarm_set(reading->deadline, PATIENCE_MS);
    state_run(state, SCRIPT_METRICS_FLEET, state_words(state), on_fleet, reading);
}
