/* Tells Redis how attempts ended, and remembers that for a while in case Redis does not. */
#include "lib/base/clock.h"
#include "lib/metrics/metrics.h"
#include "worker/claims/holdings.h"

#define MOST_PER_FINISH 32

/* Ten seconds of the smallest jobs on a large worker. */
#define MOST_RECENT_BYTES (48 * MIB)

static void forget(struct holding *holding)
{
    run_free(holding->run);
    g_free(holding);
}

void reports_forget(struct claims *claims, int64_t before_ms)
{
    while (claims->recent.head) {
        struct holding *holding = claims->recent.head->data;
        if (holding->reported_ms >= before_ms && claims->recent_bytes <= MOST_RECENT_BYTES) {
            return;
        }
        g_queue_pop_head_link(&claims->recent);
        claims->recent_bytes -= run_weight(holding->run);
        forget(holding);
    }
}

void reports_repeat(struct claims *claims)
{
    while (claims->recent.head) {
        g_queue_push_tail_link(&claims->ended, g_queue_pop_head_link(&claims->recent));
    }
    claims->recent_bytes = 0;
}

void reports_clear(struct claims *claims)
{
    reports_forget(claims, INT64_MAX);
    while (claims->ended.head) {
        forget(g_queue_pop_head_link(&claims->ended)->data);
    }
}

static void remember(struct claims *claims, struct holding *holding)
{
    if (holding->reported_ms == 0 && run_ending(holding->run)->verdict != VERDICT_UNSTARTED) {
        metrics_add(METRIC_PHASE_SECONDS, (double)(clock_boot_us() - holding->ended_us) / 1e6,
                    "finish");
    }
    holding->reported_ms = clock_boot_ms();
    claims->recent_bytes += run_weight(holding->run);
    g_queue_push_tail_link(&claims->recent, &holding->link);
    reports_forget(claims, 0);
}

static void on_finished(void *context, const struct redis_reply *reply, const struct error *err)
{
    (void)reply;
    struct claims *claims = context;
    if (err) {
        log_debug("report %zu results: %s", claims->finishing, err->message);
        claims->finishes_resume_ms = clock_boot_ms() + PAUSE_MS;
    }
    for (; claims->finishing > 0; claims->finishing--) {
        if (!err) {
            remember(claims, g_queue_pop_head_link(&claims->ended)->data);
        } else if (claims->is_out_of_grace) {
            forget(g_queue_pop_head_link(&claims->ended)->data);
        }
    }
    alarm_set(claims->pump, 0);
}

/* Jobs that were claimed ahead are reported with the next claim, which is not long in coming. */
static bool can_gather(const struct claims *claims)
{
    bool can = claims->ahead.head && claims->ended.length < MOST_PER_FINISH;
    for (const GList *at = claims->ended.head; can && at; at = at->next) {
        const struct holding *holding = at->data;
        can = holding->was_ahead && holding->reported_ms == 0;
    }
    return can;
}

void reports_send(struct claims *claims)
{
    if (claims->finishing > 0 || claims->ended.length == 0 || can_gather(claims) ||
        (clock_boot_ms() < claims->finishes_resume_ms && !claims->is_out_of_grace)) {
        return;
    }
    struct ending endings[MOST_PER_FINISH];
    for (GList *at = claims->ended.head; at && claims->finishing < MOST_PER_FINISH; at = at->next) {
        const struct holding *holding = at->data;
        struct ending *ending = &endings[claims->finishing++];
        *ending = *run_ending(holding->run);
        ending->ahead_ms = holding->ahead_ms;
        ending->ago_ms = holding->was_ahead ? (clock_boot_us() - holding->ended_us) / 1000 : 0;
    }
    state_finish(claims->services->state, endings, claims->finishing, on_finished, claims);
}
