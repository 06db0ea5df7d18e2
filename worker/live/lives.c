#include "lib/base/clock.h"
#include "lib/metrics/scrape.h"
#include "worker/live/door.h"
#include "worker/live/life.h"

#define BEATS_PER_LEASE 4
#define RETRY_MS (SECOND_MS / 4)

/* Calls `visit` with each life, which it may take out of the table. */
static void visit_all(struct lives *lives, void (*visit)(struct life *life))
{
    g_autoptr(GList) all = g_hash_table_get_values(lives->table);
    for (const GList *at = all; at; at = at->next) {
        visit(at->data);
    }
}

static void renew(struct life *life)
{
    if (life->live.sandbox) {
        sandbox_renew(life->live.sandbox, life->lives->deadline_ms);
    }
    if (life->is_unreported) {
        life_report(life, NULL);
    }
}

static void on_removed(void *context, bool existed, const struct error *err)
{
    (void)existed, (void)err;
    struct lives *lives = context;
    lives->calls_out--;
    lives_review(lives);
}

static void heed_beat(struct lives *lives, const struct redis_reply *reply)
{
    const struct redis_reply *strays = redis_at(reply, 0);
    const struct redis_reply *removals = redis_at(reply, 1);
    /* Redis has either forgotten these or taken them away, and a report finds out which. */
    for (size_t i = 0; i < redis_count(strays); i++) {
        struct life *life = g_hash_table_lookup(lives->table, redis_text(redis_at(strays, i)));
        if (life) {
            life->is_unreported = true;
        }
    }
    lives->deadline_ms = leases_deadline_ms(lives->claims, lives->beat_sent_ms);
    visit_all(lives, renew);
    for (size_t i = 0; i < redis_count(removals); i++) {
        const struct redis_reply *name = redis_at(removals, i);
        lives->calls_out++;
        state_live_forget(lives->services->catalog, redis_text(redis_at(name, 0)),
                          redis_text(redis_at(name, 1)), on_removed, lives);
    }
}

static void on_beat_done(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct lives *lives = context;
    int64_t period_ms = lives->services->settings->worker.lease_ms / BEATS_PER_LEASE;
    lives->is_beating = false;
    if (!err) {
        heed_beat(lives, reply);
    }
    if (!lives->has_left) {
        bool is_urgent = err || redis_number(redis_at(reply, 2));
        alarm_set(lives->beat, lives->must_beat ? 0 : is_urgent ? RETRY_MS : period_ms);
    }
}

static size_t count_running(const struct lives *lives)
{
    size_t count = 0;
    GHashTableIter at;
    void *life;
    for (g_hash_table_iter_init(&at, lives->table); g_hash_table_iter_next(&at, NULL, &life);) {
        count += !life_has_stopped(life);
    }
    return count;
}

static void put_metrics(void *lives, struct metrics_page *page)
{
    metrics_put(page, METRIC_LIVES, count_running(lives));
}

/* Those that Redis could not be told of are lost to it once the worker has left. */
static bool is_done(const struct lives *lives)
{
    return lives->is_draining && lives->calls_out == 0 && count_running(lives) == 0;
}

static void beat(void *context)
{
    struct lives *lives = context;
    const struct worker_services *services = lives->services;
    lives->must_beat = lives->is_beating;
    if (lives->is_beating || lives->has_left) {
        return;
    }
    lives->has_left = is_done(lives);
    struct live_host host = {
        claims_worker_id(lives->claims),
        lives->door ? door_address(lives->door) : NULL,
        lives->door ? door_secret(lives->door) : NULL,
        services->host->size,
        .is_open = lives->door && !lives->is_draining,
        .lease_ms = lives->has_left ? 0 : services->settings->worker.lease_ms,
    };
    g_autoptr(GList) ids = g_hash_table_get_keys(lives->table);
    lives->is_beating = true;
    lives->beat_sent_ms = clock_boot_ms();
    state_live_beat(services->state, services->settings, &host, ids, on_beat_done, lives);
}

/* The answer to a beat that is under way may come first, and sets the alarm anew. */
static void beat_soon(struct lives *lives)
{
    lives->must_beat = true;
    alarm_set(lives->beat, 0);
}

void lives_review(struct lives *lives)
{
    if (is_done(lives)) {
        beat_soon(lives);
    }
}

struct lives *lives_new(const struct worker_services *services, struct claims *claims,
                        struct error *err)
{
    struct lives *lives = g_new(struct lives, 1);
    *lives = (struct lives){
        services,
        claims,
        .table = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)life_let_go),
        .beat = alarm_new(services->base, beat, lives),
    };
    if (services->settings->worker.live.most > 0) {
        lives->door = door_new(services->base, services->settings, operations_serve, lives, err);
        if (!lives->door) {
            lives_free(lives);
            return NULL;
        }
    }
    for (enum live_state state = LIVE_PAUSED; state <= LIVE_ENDED; state++) {
        metrics_add(METRIC_LIVES_STOPPED, 0, live_state_names[state]);
    }
    scrape_attach(put_metrics, lives);
    beat(lives);
    while (lives->is_beating) {
        event_base_loop(services->base, EVLOOP_ONCE);
    }
    return lives;
}

static void doubt(struct life *life)
{
    life->is_unreported = true;
}

void lives_resync(struct lives *lives)
{
    visit_all(lives, doubt);
    beat_soon(lives);
}

static void evict(struct life *life)
{
    static const struct error stopped = {ERROR_UNAVAILABLE, .field = "worker",
                                         .message = "its worker was stopped"};
    if (life->state == LIVE_STARTING) {
        life_forget(life, &stopped);
    } else if (!life_has_stopped(life) && life->lives->grace_end_ms == 0) {
        life_end(life, LIVE_LOST, "worker_lost", &stopped);
    } else if (life->state == LIVE_RUNNING) {
        life_pause(life, "drained", stopped.message);
    }
}

void lives_drain(struct lives *lives, int64_t grace_ms)
{
    lives->is_draining = true;
    lives->grace_end_ms = grace_ms < 0 ? 0 : clock_boot_ms() + grace_ms;
    visit_all(lives, evict);
    beat_soon(lives);
}

bool lives_are_settled(const struct lives *lives)
{
    return lives->has_left && !lives->is_beating && lives->calls_out == 0;
}

void lives_free(struct lives *lives)
{
    if (lives) {
        scrape_detach(lives);
        door_free(lives->door);
        g_hash_table_unref(lives->table);
        alarm_free(lives->beat);
        g_free(lives);
    }
}
