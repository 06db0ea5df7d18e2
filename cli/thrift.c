#include "cli/thrift.h"

#include <glib.h>
#include <malloc.h>
#include <time.h>

#include "lib/base/units.h"
#include "lib/loop/alarm.h"

#define PERIOD_MS (2 * SECOND_MS)
#define IDLE_BELOW_CLOCKS (CLOCKS_PER_SEC / 1000 * PERIOD_MS / 50)

/* What a server remembers of its work is let go within this many periods. */
#define TRIMS 8

struct thrift {
    struct alarm *alarm;
    clock_t used;
    int trims_due;
};

/* By itself glibc only gives back the top of a heap. A busy server would need the pages again. */
static void review(void *context)
{
    struct thrift *thrift = context;
    if (clock() - thrift->used > IDLE_BELOW_CLOCKS) {
        thrift->trims_due = TRIMS;
    } else if (thrift->trims_due > 0) {
        thrift->trims_due--;
        malloc_trim(0);
    }
    thrift->used = clock();
    alarm_set(thrift->alarm, PERIOD_MS);
}

struct thrift *thrift_new(struct event_base *base)
{
    /* Or glibc would keep each thread's largest transfer buffers for good. */
    mallopt(M_ARENA_MAX, 2);
    mallopt(M_MMAP_THRESHOLD, 2 * MIB);
    mallopt(M_TRIM_THRESHOLD, 8 * MIB);
    struct thrift *thrift = g_new(struct thrift, 1);
    *thrift = (struct thrift){alarm_new(base, review, thrift), clock(), TRIMS};
    alarm_set(thrift->alarm, PERIOD_MS);
    return thrift;
}

void thrift_free(struct thrift *thrift)
{
    if (thrift) {
        alarm_free(thrift->alarm);
        g_free(thrift);
    }
}
