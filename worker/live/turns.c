#include "worker/live/turns.h"

#include <glib.h>

#include "lib/loop/alarm.h"

struct waiter {
    pool_fn *begin;
    void *context;
};

struct turns {
    struct event_base *base;
    struct pool *threads;
    struct alarm *alarm;
    GQueue waiters;
    int count, held;
};

static void deal(void *context)
{
    struct turns *turns = context;
    while (turns->held < turns->count && turns->waiters.length > 0) {
        g_autofree struct waiter *waiter = g_queue_pop_head(&turns->waiters);
        turns->held++;
        waiter->begin(waiter->context);
    }
}

struct turns *turns_new(struct event_base *base, int count, struct error *err)
{
    struct pool *threads = pool_new(base, count, err);
    if (!threads) {
        return NULL;
    }
    struct turns *turns = g_new(struct turns, 1);
    *turns = (struct turns){base, threads, alarm_new(base, deal, turns), .count = count};
    return turns;
}

void turns_free(struct turns *turns)
{
    if (!turns) {
        return;
    }
    while (turns->held > 0 || turns->waiters.length > 0) {
        event_base_loop(turns->base, EVLOOP_ONCE);
    }
    pool_free(turns->threads);
    alarm_free(turns->alarm);
    g_free(turns);
}

struct pool *turns_threads(const struct turns *turns)
{
    return turns->threads;
}

void turns_ask(struct turns *turns, pool_fn *begin, void *context)
{
    struct waiter waiter = {begin, context};
    g_queue_push_tail(&turns->waiters, g_memdup2(&waiter, sizeof waiter));
    alarm_set(turns->alarm, 0);
}

void turns_end(struct turns *turns)
{
    turns->held--;
    alarm_set(turns->alarm, 0);
}
