/* A call that is put off: until the loop's next turn, or for a time. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

struct alarm;

struct alarm *alarm_new(struct event_base *base, void (*ring)(void *context), void *context);

/* Safe inside `ring`. Accepts NULL. */
void alarm_free(struct alarm *alarm);

/* Replaces any earlier setting. With no delay it rings once the running callbacks are done. */
void alarm_set(struct alarm *alarm, int64_t delay_ms);
void alarm_cancel(struct alarm *alarm);
bool alarm_is_set(const struct alarm *alarm);
