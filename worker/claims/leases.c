/* Keeps the leases of running jobs, and takes them again from a Redis that has forgotten them. */
#include "lib/base/array.h"
#include "lib/base/clock.h"
#include "worker/claims/holdings.h"

#define MOST_PER_REJOIN 16

/* Longer than what a restart or a failover of Redis loses. */
#define REMEMBER_MS (10 * SECOND_MS)

/* A kill takes a moment on a busy host, and must be over before Redis gives the job away. */
int64_t leases_deadline_ms(const struct claims *claims, int64_t sent_ms)
{
    int64_t lease_ms = claims->request.lease_ms;
    return sent_ms + lease_ms - MIN(SECOND_MS, lease_ms / 8);
}

static void heed(struct holding *holding, enum standing standing)
{
    const struct claims *claims = holding->claims;
    if (standing == STANDING_LOST) {
        run_abandon(holding->run, VERDICT_LOST, "its lease was taken away");
    } else if (standing != STANDING_UNKNOWN) {
        holding->deadline_ms = leases_deadline_ms(claims, claims->renewal_sent_ms);
        run_renew(holding->run, holding->deadline_ms);
    }
    if (standing == STANDING_CANCELLED) {
        run_cancel(holding->run);
    }
}

static void on_renewed(void *context, const struct redis_reply *reply, const struct error *err)
{
    (void)err;
    struct claims *claims = context;
    claims->is_renewing = false;
    for (GList *at = claims->running.head; at; at = at->next) {
        struct holding *holding = at->data;
        if (holding->place_in_renewal > 0) {
            heed(holding, state_renew_read(reply, holding->place_in_renewal - 1));
        }
        holding->place_in_renewal = 0;
    }
    alarm_set(claims->pump, 0);
}

void leases_renew(struct claims *claims)
{
    if (claims->is_renewing) {
        return;
    }
    g_autoptr(GArray) attempts = g_array_new(false, false, sizeof(struct attempt));
    int64_t lease_ms = claims->request.lease_ms;
    claims->renewal_sent_ms = clock_boot_ms();
    for (GList *at = claims->running.head; at; at = at->next) {
        struct holding *holding = at->data;
        if (claims->must_renew_all ||
            holding->deadline_ms - claims->renewal_sent_ms < lease_ms * 3 / 4) {
            g_array_append_vals(attempts, &run_ending(holding->run)->attempt, 1);
            holding->place_in_renewal = attempts->len;
        }
    }
    /* The notice of a cancel can overtake the claim that brings its job. */
    claims->must_renew_all &= claims->is_claiming;
    claims->is_renewing = attempts->len > 0;
    if (claims->is_renewing) {
        state_renew(claims->services->state, claims->request.run, (void *)attempts->data,
                    attempts->len, lease_ms, on_renewed, claims);
    }
}

void claims_look_for_cancels(struct claims *claims)
{
    claims->must_renew_all = true;
    alarm_set(claims->pump, 0);
}

static void on_rejoined(void *context, const struct redis_reply *reply, const struct error *err)
{
    (void)reply;
    struct claims *claims = context;
    claims->has_joining_failed |= err != NULL;
    if (--claims->joining_calls > 0) {
        return;
    }
    g_autofree char *run = g_steal_pointer(&claims->joining_run);
    if (!claims->has_joining_failed) {
        g_free((char *)claims->request.run);
        claims->request.run = g_steal_pointer(&run);
        reports_repeat(claims);
        claims_look_for_cancels(claims);
        claims_wake(claims);
    }
}

static void send_reclaims(struct claims *claims, struct reclaim *reclaims, size_t *count)
{
    claims->joining_calls++;
    state_rejoin(claims->services->state, reclaims, *count, claims->request.lease_ms, on_rejoined,
                 claims);
    while (*count > 0) {
        submission_clear(&reclaims[--*count].job);
    }
}

static void rejoin(struct claims *claims)
{
    const GQueue *queues[] = {&claims->running, &claims->ended, &claims->recent};
    struct reclaim reclaims[MOST_PER_REJOIN];
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(queues); i++) {
        for (const GList *at = queues[i]->head; at; at = at->next) {
            const struct holding *holding = at->data;
            reclaims[count].age_ms = clock_boot_ms() - holding->claimed_ms;
            count += run_reclaim(holding->run, &reclaims[count]);
            if (count == MOST_PER_REJOIN) {
                send_reclaims(claims, reclaims, &count);
            }
        }
    }
    send_reclaims(claims, reclaims, &count);
}

bool claims_meet_run(struct claims *claims, const char *run)
{
    bool is_new = g_strcmp0(run, claims->request.run) != 0;
    if (!is_new) {
        reports_forget(claims, clock_boot_ms() - REMEMBER_MS);
    } else if (!claims->joining_run) {
        if (claims->request.run) {
            log_info("Redis is another run: sending it %u claims and %u results again",
                     claims->running.length, claims->ended.length + claims->recent.length);
        }
        claims->joining_run = g_strdup(run);
        claims->has_joining_failed = false;
        rejoin(claims);
    }
    return is_new;
}
