/* Starting and resuming: Redis names a worker, which agrees or has Redis name another. */
#include "dispatcher/live/change.h"
#include "lib/base/id.h"
#include <errno.h>

/* A lease that runs out sends no notice. */
#define LONGEST_SLEEP_MS SECOND_MS

static void place(struct change *change);

static void on_started(void *context, json_t *note, const struct error *err)
{
    struct change *change = context;
    bool is_unreachable = err && err->kind == ERROR_UNAVAILABLE && err->errnum == ENOLINK;
    if (err && (is_unreachable || g_str_equal(err->field, "worker")) &&
        !change->services->is_stopping) {
        change->refusal = *err;
        place(change);
    } else {
        change_on_answered(change, note, err);
    }
}

static void start(struct change *change, const struct live_record *record)
{
    json_t *request =
        json_pack("{ss ss sI ss ss ss sI sI}", "op", "start", "project", record->project,
                  "generation", (json_int_t)record->generation, "order", record->order, "template",
                  record->template, "saved", record->saved, "created_ms",
                  (json_int_t)record->created_ms, "lifetime_ms", (json_int_t)change->lifetime_ms);
    change->placing.generation = record->generation;
    g_ptr_array_add(change->placing.refusers, g_strdup(record->worker));
    reach_ask_worker(change->services, record, request, on_started, change);
}

static void on_alarm(void *context)
{
    struct change *change = context;
    change->is_asleep = change->has_news = false;
    if (change->services->is_stopping) {
        change_conclude(
            change, NULL,
            &(struct error){ERROR_UNAVAILABLE, .message = "this dispatcher is stopping"});
    } else {
        place(change);
    }
}

static void on_news(void *context)
{
    struct change *change = context;
    change->has_news = true;
    if (change->is_asleep) {
        alarm_set(change->alarm, 0);
    }
}

static void wait_for_news(struct change *change, const struct live_record *record)
{
    if (!change->watch) {
        g_autofree char *subject = g_strconcat("sandbox ", record->id, NULL);
        change->watch = watch_new(change->services->watches, subject, on_news, change);
        change->alarm = alarm_new(change->services->base, on_alarm, change);
        change->has_news = true;
    }
    change->is_asleep = true;
    alarm_set(change->alarm, change->has_news ? 0 : LONGEST_SLEEP_MS);
}

static void on_placed(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct change *change = context;
    struct live_record record = live_record_read(redis_at(reply, 1));
    if (failure) {
        struct error err = *failure;
        if (change->refusal.kind) {
            error_record(&err, failure->kind, "%s; of the last worker that was asked: %s",
                         failure->message, change->refusal.message);
        }
        change_conclude(change, NULL, &err);
    } else if (redis_number(redis_at(reply, 2))) {
        start(change, &record);
    } else if (redis_number(redis_at(reply, 3))) {
        wait_for_news(change, &record);
    } else {
        struct error absence = live_absence(&record);
        change_conclude(change, &record, record.state == LIVE_RUNNING ? NULL : &absence);
    }
}

static void place(struct change *change)
{
    change->placing.project = change->project;
    change->placing.id = change->id;
    change->placing.order = change->order;
    change->placing.refusers = change->placing.refusers ?: g_ptr_array_new_with_free_func(g_free);
    state_live_place(change->services->catalog, &change->placing, on_placed, change);
}

void live_create(struct services *services, const char *project, const struct live_order *order,
                 live_found *found, void *context)
{
    struct change *change =
        change_new((struct live_name){services, project, id_new().text}, found, context);
    json_auto_t *document = live_order_write(order);
    struct error err;
    change->order = live_order_read(document, TYPING_STRICT, NULL, &err);
    change->placing.is_new = true;
    change->placing.once = g_strdup(order->job.id);
    if (change->order) {
        place(change);
    } else {
        change_conclude(change, NULL, &err);
    }
}

static void on_found(void *context, const struct live_record *record, const struct error *failure)
{
    struct change *change = context;
    struct error err;
    if (failure || record->state == LIVE_RUNNING) {
        change_conclude(change, record, failure);
        return;
    }
    change->order = live_order_parse(record->order, &err);
    if (!change->order || !live_check_lifetime(change->order, change->lifetime_ms, &err)) {
        document_name_field(&err);
        change_conclude(change, NULL, &err);
        return;
    }
    change->project = change->project ?: g_strdup(record->project);
    place(change);
}

void live_resume(struct live_name name, int64_t lifetime_ms, live_found *found, void *context)
{
    struct change *change = change_new(name, found, context);
    change->lifetime_ms = lifetime_ms;
    live_find(name, on_found, change);
}
