/* One live sandbox's changes of state, once it has been made. */
#include "worker/live/life.h"

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/metrics/metrics.h"
#include "worker/live/saving.h"

#define SAVE_RETRY_MS SECOND_MS

struct tie {
    struct live *live;
    GList link;
    void (*cut)(void *context, const struct error *why);
    void *context;
};

struct tie *live_tie(struct live *live, void (*cut)(void *context, const struct error *why),
                     void *context)
{
    struct tie *tie = g_new(struct tie, 1);
    *tie = (struct tie){live, {.data = tie}, cut, context};
    g_queue_push_head_link(&live->ties, &tie->link);
    return tie;
}

void live_untie(struct tie *tie)
{
    if (tie) {
        g_queue_unlink(&tie->live->ties, &tie->link);
        g_free(tie);
    }
}

static void on_alarm(void *context)
{
    struct life *life = context;
    life->on_alarm(life);
}

void life_after(struct life *life, int64_t delay_ms, void (*step)(struct life *life))
{
    life->on_alarm = step;
    alarm_set(life->alarm, delay_ms);
}

struct life *life_new(struct lives *lives)
{
    struct life *life = g_rc_box_new(struct life);
    *life = (struct life){.live.services = lives->services,
                          .lives = lives,
                          .reason = "",
                          .alarm = alarm_new(lives->services->base, on_alarm, life)};
    return life;
}

static void destroy(void *pointer)
{
    struct life *life = pointer;
    alarm_free(life->alarm);
    project_drop(&life->live.project);
    live_order_drop(&life->live.order);
    json_decref(life->live.secrets);
    json_decref(life->request);
}

void life_let_go(struct life *life)
{
    g_rc_box_release_full(life, destroy);
}

struct life *life_call_out(struct life *life)
{
    life->lives->calls_out++;
    return g_rc_box_acquire(life);
}

void life_call_returned(struct life **life)
{
    struct lives *lives = (*life)->lives;
    life_let_go(*life);
    lives->calls_out--;
    lives_review(lives);
}

struct error life_absence(const char *cause)
{
    struct error err;
    error_record(&err, ERROR_CONFLICT, "the sandbox does not run: %s", cause);
    error_record_field(&err, "sandbox");
    return err;
}

static void close_streams(GSList **streams, const struct error *err)
{
    g_autoptr(GSList) taken = g_steal_pointer(streams);
    for (const GSList *at = taken; at; at = at->next) {
        stream_close(at->data, err);
    }
}

static void tell_waiters(struct life *life, const struct error *err)
{
    close_streams(&life->waiters, err);
}

static void dismantle(struct life *life, enum live_state state, const struct error *why)
{
    struct live *live = &life->live;
    struct error absence = g_str_equal(why->field, "sandbox") ? *why : life_absence(why->message);
    life->state = state;
    alarm_cancel(life->alarm);
    while (live->ties.head) {
        struct tie tie = *(struct tie *)live->ties.head->data;
        live_untie(live->ties.head->data);
        tie.cut(tie.context, &absence);
    }
    g_clear_pointer(&life->gateway, gateway_free);
    g_clear_pointer(&live->sandbox, sandbox_release);
    g_clear_pointer(&live->root, root_release);
    claims_take_back(life->lives->claims, &life->loan);
}

/* May free it. A resume may have put another in its place. */
static void leave_table(struct life *life)
{
    struct lives *lives = life->lives;
    if (g_hash_table_lookup(lives->table, life->live.id) == life) {
        g_hash_table_remove(lives->table, life->live.id);
    }
    lives_review(lives);
}

void life_account(const struct life *life, enum live_state state, const char *reason)
{
    const char *outcome = live_state_names[state];
    metrics_add(METRIC_LIVES_STOPPED, 1, outcome);
    log_about(LOG_LEVEL_INFO, LIFE_FIELDS(life, .outcome = outcome, .reason = reason),
              "sandbox stopped");
}

void life_forget(struct life *life, const struct error *why)
{
    dismantle(life, LIVE_PAUSED, why ?: &life->why);
    tell_waiters(life, why);
    leave_table(life);
}

void life_end(struct life *life, enum live_state state, const char *reason, const struct error *why)
{
    life->reason = reason;
    life->why = *why;
    life_account(life, state, reason);
    dismantle(life, state, &life->why);
    life_report(life, NULL);
}

/* Reports. */

struct reporting {
    struct life *life;
    struct stream *stream;
    bool is_last;
    GSList *refused; /* streams to close with `refusal`, once their next request would be served */
    struct error refusal;
};

static struct live_report report_of(const struct life *life, const char *order)
{
    int64_t now_ms = clock_boot_ms();
    struct live_report report = {
        life->project,
        life->live.id,
        claims_worker_id(life->lives->claims),
        life->live.generation,
        life->created_ms,
        order,
        life->template,
        life->state,
        .age_ms = now_ms - life->started_ms,
        .left_ms = life->expires_ms - now_ms,
        .reason = life->reason,
        .message = life->why.message,
    };
    if (life->state == LIVE_RUNNING) {
        report.reason = life->has_lost_network ? "network_lost" : "";
        report.message = life->has_lost_network ? NETWORK_LOST : "";
    }
    return report;
}

static void on_reported(void *context, const struct redis_reply *reply, const struct error *err)
{
    g_autofree struct reporting *reporting = context;
    RETURNED_LIFE *life = reporting->life;
    struct error taken = life_absence("it was killed, or taken for lost");
    bool is_disowned = !err && redis_number(reply) == 0;
    life->is_unreported |= err != NULL;
    stream_close(reporting->stream, is_disowned ? &taken : err);
    close_streams(&reporting->refused, &reporting->refusal);
    if (reporting->is_last) {
        tell_waiters(life, &life->why);
        if (!err) {
            leave_table(life);
        }
    } else if (is_disowned && !life_has_stopped(life) && !*life->saving.text) {
        /* With `saving`, it may be its own pause that Redis knows of. */
        life_forget(life, &taken);
    }
}

static struct reporting *start_report(struct life *life, struct stream *stream)
{
    AUTO_FREE char *order = live_order_format(life->live.order);
    struct live_report report = report_of(life, order);
    struct reporting *reporting = g_new(struct reporting, 1);
    *reporting = (struct reporting){life_call_out(life), stream, .is_last = life_has_stopped(life)};
    life->is_unreported = false;
    state_live_report(life->live.services->state, &report, on_reported, reporting);
    return reporting;
}

void life_report(struct life *life, struct stream *stream)
{
    start_report(life, stream);
}

/* Running, and pausing. */

static void expire(struct life *life)
{
    static const char cause[] = "its lifetime ran out";
    if (life->lives->is_draining) {
        life_pause(life, "drained", "its worker was stopped");
    } else if (life->live.order->on_expiry == EXPIRY_PAUSE) {
        life_pause(life, "expired", cause);
    } else {
        struct error why;
        error_record(&why, ERROR_CONFLICT, cause);
        life_end(life, LIVE_ENDED, "expired", &why);
    }
}

void life_run(struct life *life, int64_t lifetime_ms)
{
    int64_t now_ms = clock_boot_ms();
    life->started_ms = life->started_ms ?: now_ms;
    life->expires_ms =
        MIN(now_ms + lifetime_ms, life->started_ms + life->live.order->job.limits.timeout_ms);
    life->state = LIVE_RUNNING;
    life_after(life, life->lives->is_draining ? 0 : life->expires_ms - now_ms, expire);
}

static void record_pause(struct life *life);

/* Only an outage is worth waiting out, and a worker that is stopping cannot wait for ever. */
static void on_pause_failed(struct life *life, struct error err)
{
    const struct lives *lives = life->lives;
    int64_t now_ms = clock_boot_ms();
    bool is_outage = err.kind == ERROR_UNAVAILABLE;
    bool must_stop = lives->is_draining || now_ms >= life->expires_ms;
    error_record_context(&err, "save the sandbox's files");
    log_about(LOG_LEVEL_WARNING, LIFE_FIELDS(life), "%s", err.message);
    if (must_stop && (!is_outage || (lives->is_draining && now_ms >= lives->grace_end_ms))) {
        life_end(life, LIVE_LOST, "save_failed", &err);
        return;
    }
    /* The entry may yet take effect, and what ran meanwhile would then be lost. */
    if (*life->saving.text && is_outage) {
        tell_waiters(life, &err);
        life_after(life, SAVE_RETRY_MS, record_pause);
        return;
    }
    if (*life->saving.text) {
        saving_thaw(&life->live);
    }
    *life->saving.text = '\0';
    life->state = LIVE_RUNNING;
    life_after(life, must_stop ? SAVE_RETRY_MS : life->expires_ms - now_ms, expire);
    struct reporting *reporting = start_report(life, NULL);
    reporting->refused = g_steal_pointer(&life->waiters);
    reporting->refusal = err;
}

static void on_pause_recorded(void *context, bool existed, const struct error *err)
{
    (void)existed;
    RETURNED_LIFE *life = context;
    if (life_has_stopped(life)) {
        return;
    }
    if (err) {
        on_pause_failed(life, *err);
    } else {
        life_account(life, LIVE_PAUSED, life->reason);
        life_forget(life, NULL);
    }
}

static void record_pause(struct life *life)
{
    AUTO_FREE char *order = live_order_format(life->live.order);
    struct live_report report = report_of(life, order);
    state_live_pause(life->live.services->catalog, &report, life->saving.text, on_pause_recorded,
                     life_call_out(life));
}

static void on_saved(void *context, const struct digest_hex *template, const struct error *err)
{
    struct life *life = context;
    if (err) {
        on_pause_failed(life, *err);
    } else {
        life->saving = *template;
        record_pause(life);
    }
}

void life_pause(struct life *life, const char *reason, const char *message)
{
    life->state = LIVE_PAUSING;
    life->reason = reason;
    error_record(&life->why, ERROR_CONFLICT, "%s", message);
    alarm_cancel(life->alarm);
    life_report(life, NULL);
    saving_start(&life->live, SAVING_PAUSE, on_saved, life);
}
