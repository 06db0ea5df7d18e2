#include "dispatcher/sweeper.h"

#include <inttypes.h>

#include "dispatcher/sweep/sweep.h"
#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/loop/alarm.h"
#include "lib/pool/pool.h"
#include "state/catalog_refill.h"
#include "state/keeping.h"
#include "state/objects.h"

/* Or a dispatcher that never lives for a whole interval would never sweep. */
#define FIRST_DELAY_MS MINUTE_MS

struct sweeper {
    const struct settings *settings;
    struct blob_store *store;
    struct pool *pool;
    struct alarm *alarm;
    atomic_bool is_stopping;
};

static bool sweep_catalog(struct sweep *sweep, struct error *err)
{
    return catalog_refill(sweep->redis, sweep->store, err);
}

/* A chore that cannot be done, say for want of a permission, holds up no other. */
static const struct chore {
    const char *subject;
    bool (*run)(struct sweep *sweep, struct error *err);
} chores[] = {
    {"the catalog", sweep_catalog}, {"topics", sweep_topics}, {"logs and outputs", sweep_attempts},
    {"blobs", sweep_blobs},         {"drafts", sweep_drafts},
};

static void sweep_clear(struct sweep *sweep)
{
    g_clear_pointer(&sweep->marks, g_hash_table_unref);
    g_clear_pointer(&sweep->spans, g_array_unref);
    g_strfreev(sweep->projects);
    kafka_admin_drop(&sweep->kafka);
    blocking_drop(&sweep->redis);
}

static void read_turn(void *into, const struct redis_reply *reply)
{
    *(bool *)into = redis_number(reply) == 1;
}

static bool ask_for_turn(struct sweep *sweep, bool *has_turn, struct error *err)
{
    struct blocking *redis = sweep->redis = blocking_new(sweep->settings, sweep->is_stopping, err);
    if (!redis || !fleet_insist(blocking_state(redis), sweep->store, err)) {
        return false;
    }
    state_sweep_turn(blocking_state(redis), sweep->settings->sweep_ms, blocking_done, redis);
    return blocking_await(redis, read_turn, has_turn, err);
}

static bool survey(struct sweep *sweep, struct error *err)
{
    state_projects(blocking_state(sweep->redis), blocking_done, sweep->redis);
    return blocking_await(sweep->redis, state_projects_read, &sweep->projects, err) &&
           sweep_take_marks(sweep, err) &&
           (!sweep->settings->kafka.brokers || sweep_survey_topics(sweep, err));
}

static void do_chores(struct sweep *sweep)
{
    for (size_t i = 0; i < ARRAY_LENGTH(chores) && !*sweep->is_stopping; i++) {
        struct error err;
        if (!chores[i].run(sweep, &err) && !*sweep->is_stopping) {
            log_warning("sweep %s: %s", chores[i].subject, err.message);
        }
    }
    log_write(sweep->messages + sweep->objects > 0 ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG,
              "swept %" PRId64 " messages and %" PRId64 " objects", sweep->messages,
              sweep->objects);
}

static void run_sweep(void *context)
{
    struct sweeper *sweeper = context;
    CLEANUP(sweep_clear)
    struct sweep sweep = {.settings = sweeper->settings,
                          .store = sweeper->store,
                          .is_stopping = &sweeper->is_stopping};
    struct error err;
    bool has_turn = false;
    bool is_sound = ask_for_turn(&sweep, &has_turn, &err) && (!has_turn || survey(&sweep, &err));
    if (is_sound && has_turn) {
        do_chores(&sweep);
    } else if (!is_sound && !sweeper->is_stopping) {
        log_warning("nothing is swept: %s", err.message);
    }
}

static void on_swept(void *context)
{
    struct sweeper *sweeper = context;
    if (!sweeper->is_stopping) {
        alarm_set(sweeper->alarm, sweeper->settings->sweep_ms);
    }
}

static void on_alarm(void *context)
{
    struct sweeper *sweeper = context;
    pool_run(sweeper->pool, run_sweep, on_swept, sweeper);
}

struct sweeper *sweeper_new(struct event_base *base, const struct settings *settings,
                            struct blob_store *store, struct error *err)
{
    struct pool *pool = pool_new(base, 1, err);
    if (!pool) {
        return NULL;
    }
    struct sweeper *sweeper = g_new(struct sweeper, 1);
    *sweeper = (struct sweeper){.settings = settings,
                                .store = store,
                                .pool = pool,
                                .alarm = alarm_new(base, on_alarm, sweeper)};
    alarm_set(sweeper->alarm, MIN(settings->sweep_ms, FIRST_DELAY_MS));
    return sweeper;
}

void sweeper_stop(struct sweeper *sweeper)
{
    sweeper->is_stopping = true;
    alarm_cancel(sweeper->alarm);
}

void sweeper_free(struct sweeper *sweeper)
{
    if (sweeper) {
        sweeper_stop(sweeper);
        blob_store_interrupt(sweeper->store);
        pool_free(sweeper->pool);
        alarm_free(sweeper->alarm);
        g_free(sweeper);
    }
}
