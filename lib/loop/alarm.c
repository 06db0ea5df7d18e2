#include "lib/loop/alarm.h"

#include <glib.h>

#include "lib/base/clock.h"

struct alarm {
    struct event *event;
    void (*ring)(void *context);
    void *context;
};

static void on_event(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct alarm *alarm = context;
    alarm->ring(alarm->context);
}

struct alarm *alarm_new(struct event_base *base, void (*ring)(void *context), void *context)
{
    struct alarm *alarm = g_new(struct alarm, 1);
    *alarm = (struct alarm){evtimer_new(base, on_event, alarm), ring, context};
    return alarm;
}

void alarm_free(struct alarm *alarm)
{
    if (alarm) {
        event_free(alarm->event);
        g_free(alarm);
    }
}

void alarm_set(struct alarm *alarm, int64_t delay_ms)
{
    event_del(alarm->event);
    if (delay_ms <= 0) {
        event_active(alarm->event, EV_TIMEOUT, 0);
    } else {
        struct timeval delay = clock_interval(delay_ms);
        evtimer_add(alarm->event, &delay);
    }
}

void alarm_cancel(struct alarm *alarm)
{
    event_del(alarm->event);
}

bool alarm_is_set(const struct alarm *alarm)
{
    return evtimer_pending(alarm->event, NULL);
}
