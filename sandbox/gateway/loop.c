#include "sandbox/gateway/loop.h"

#include <sys/epoll.h>
#include <sys/param.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"

#define EVENTS_AT_ONCE 64

bool loop_add(struct loop *loop, struct watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    if (watch->fd < 0 || epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, watch->fd, &event) < 0) {
        fd_close(&watch->fd);
    }
    return watch->fd >= 0;
}

bool loop_turn(struct loop *loop)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int timeout_ms = loop->due_ms == NEVER ? -1 : (int)MAX(loop->due_ms - loop->now_ms, 0);
    int count = epoll_wait(loop->epoll_fd, events, EVENTS_AT_ONCE, timeout_ms);
    loop->now_ms = clock_boot_ms();
    for (int i = 0; i < count; i++) {
        struct watch *watch = events[i].data.ptr;
        if (watch->fd >= 0) {
            watch->on_change(watch->context, watch, events[i].events);
        }
    }
    bool is_due = loop->now_ms >= loop->due_ms;
    loop->due_ms = is_due ? NEVER : loop->due_ms;
    return is_due;
}

bool loop_is_due(struct loop *loop, int64_t time_ms)
{
    if (time_ms > loop->now_ms) {
        loop->due_ms = MIN(loop->due_ms, time_ms);
    }
    return time_ms <= loop->now_ms;
}

bool allowance_spend(struct allowance *allowance, const struct loop *loop)
{
    int64_t now_us = loop->now_ms * 1000;
    int64_t cost_us = 1000000 / allowance->per_second;
    int64_t refilled_us = MAX(allowance->refilled_us, now_us) + cost_us;
    if (refilled_us - now_us > allowance->burst * cost_us) {
        return false;
    }
    allowance->refilled_us = refilled_us;
    return true;
}
