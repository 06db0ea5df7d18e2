/* /v1/schedules */
#include "state/schedules.h"

#include "dispatcher/api/entries.h"
#include "dispatcher/api/parameters.h"
#include "dispatcher/api/tracing.h"
#include "dispatcher/scheduler.h"
#include "lib/base/cleanup.h"

struct scheduling {
    struct schedule schedule;
    const char *change; /* of a PUT or a POST */
    bool pauses;
    int64_t tick_ms;
    struct submission run;
};

static void clear_scheduling(void *work)
{
    struct scheduling *scheduling = work;
    schedule_clear(&scheduling->schedule);
    submission_clear(&scheduling->run);
}

static struct scheduling *start(struct call *call)
{
    return call_start_work(call, sizeof(struct scheduling), clear_scheduling);
}

static void on_read(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct call *call = context;
    const struct scheduling *work = call->work;
    if (err) {
        call_fail(call, err);
        return;
    }
    /* A job's document may hold credentials, and no other route shows one to a reader. */
    json_t *answer =
        call->id ? schedules_one(reply, call->grant.scope >= SCOPE_SUBMIT) : schedules_page(reply);
    if (work && work->change) {
        json_object_set_new(answer, "change", json_string(work->change));
    }
    call_reply(call, answer);
}

void schedules_show(struct call *call)
{
    state_schedules(call->services->catalog, call->project, call->id,
                    http_request_parameter(call->request, "cursor"), on_read, call);
}

static void on_written(void *context, bool existed, const struct error *err)
{
    struct call *call = context;
    if (err) {
        call_fail(call, err);
    } else {
        call->status = existed ? 200 : 201;
        schedules_show(call);
    }
}

/* `stored` is NULL for a new one. */
static void store(struct call *call, const json_t *stored, enum catalog_change change)
{
    struct scheduling *work = call->work;
    json_auto_t *document = schedule_write(&work->schedule);
    bool is_same = change == CATALOG_PUT && json_equal(stored, document);
    work->change = is_same ? "unchanged" : stored ? "updated" : "created";
    if (is_same) {
        schedules_show(call);
    } else {
        catalog_write(call->services->catalog, entries_name(call), change, document, on_written,
                      call);
    }
}

/* Whether this key, in this project, may submit what the schedule does. */
static bool prepare_run(struct call *call, struct error *err)
{
    struct scheduling *work = call->work;
    const struct schedule *schedule = &work->schedule;
    if (schedule->job ? !call_may_run(call, schedule->job, err)
                      : !call_may_run_pipeline(call, schedule->pipeline, err)) {
        return error_in_field(err, "%s", schedule->job ? "job" : "pipeline");
    }
    return submission_init_tick(&work->run, schedule, work->tick_ms ?: clock_wall_ms(),
                                call->policy, err);
}

static void on_earlier(void *context, const struct catalog_entry *entry, const struct error *err)
{
    struct call *call = context;
    struct schedule *schedule = &((struct scheduling *)call->work)->schedule;
    if (err && err->kind != ERROR_NOT_FOUND) {
        call_fail(call, err);
        return;
    }
    const json_t *stored = entry ? entry->document : NULL;
    /* So that a file which is applied again does not undo an operator's pause. */
    if (!json_is_boolean(json_object_get(schedule->document, "paused"))) {
        schedule->paused = json_is_true(json_object_get(stored, "paused"));
    }
    store(call, stored, g_str_equal(call->route->method, "POST") ? CATALOG_CREATE : CATALOG_PUT);
}

static void on_body(struct call *call, json_t *document)
{
    struct schedule *schedule = &start(call)->schedule;
    struct error err;
    entries_fill_name(call, document);
    if (schedule_read(schedule, document, TYPING_STRICT, &err) &&
        entries_take_name(call, schedule->name, &schedule_name_rule, &err) &&
        prepare_run(call, &err)) {
        catalog_read(call->services->catalog, entries_name(call), on_earlier, call);
    } else {
        call_fail_at_field(call, err);
    }
}

void schedules_store(struct call *call)
{
    call_read_json(call, SCHEDULE_MAX_BYTES, on_body);
}

/* Fails the call if it returns false. */
static bool adopt(struct call *call, const struct catalog_entry *entry, const struct error *failure)
{
    struct scheduling *work = call->work;
    json_auto_t *document = failure ? NULL : json_deep_copy(entry->document);
    struct error err;
    if (!failure && schedule_read(&work->schedule, document, TYPING_STRICT, &err) &&
        (work->pauses || prepare_run(call, &err))) {
        return true;
    }
    call_fail_at_field(call, failure ? *failure : err);
    return false;
}

static void on_found_to_switch(void *context, const struct catalog_entry *entry,
                               const struct error *err)
{
    struct call *call = context;
    struct scheduling *work = call->work;
    if (adopt(call, entry, err)) {
        work->schedule.paused = work->pauses;
        store(call, entry->document, CATALOG_PUT);
    }
}

void schedules_pause(struct call *call)
{
    start(call)->pauses = g_str_has_suffix(call->route->pattern, "/pause");
    catalog_read(call->services->catalog, entries_name(call), on_found_to_switch, call);
}

static void answer_with_run(struct call *call)
{
    (((struct scheduling *)call->work)->schedule.job ? jobs_answer : pipelines_answer)(call);
}

/* The run is safe by now, so a note that fails is no reason to have it sent again. */
static void on_noted(void *context, const struct redis_reply *reply, const struct error *err)
{
    (void)reply, (void)err;
    answer_with_run(context);
}

static void on_delivered(void *context, const struct delivery_report *report)
{
    struct call *call = context;
    struct scheduling *work = call->work;
    if (report->err) {
        call_fail_at_field(call, *report->err);
    } else if (report->new_jobs == 0) {
        answer_with_run(call);
    } else {
        call->status = 201;
        state_schedule_note_run(call->services->state, call->project, work->schedule.name,
                                work->tick_ms, on_noted, call);
    }
}

static void on_found_to_run(void *context, const struct catalog_entry *entry,
                            const struct error *err)
{
    struct call *call = context;
    struct scheduling *work = call->work;
    if (adopt(call, entry, err)) {
        g_free(call->id);
        call->id = g_strdup(work->run.id);
        call_watch(call, "job");
        call_deliver(call, NULL, &work->run, 1, on_delivered);
    }
}

void schedules_run(struct call *call)
{
    start(call)->tick_ms = parameter_value(call, "at") ?: clock_wall_ms();
    catalog_read(call->services->catalog, entries_name(call), on_found_to_run, call);
}
