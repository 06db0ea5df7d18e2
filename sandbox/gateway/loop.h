/* The gateway's event loop: descriptors, one timer, and allowances that refill with time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NEVER INT64_MAX

struct loop {
    int epoll_fd;
    int64_t now_ms;
    int64_t due_ms;
};

/* `on_change` may fire when nothing has changed. `events` are epoll's. */
struct watch {
    int fd; /* -1 once it is closed */
    void (*on_change)(void *context, struct watch *watch, uint32_t events);
    void *context;
};

/* Closes the watch's descriptor if it fails. */
bool loop_add(struct loop *loop, struct watch *watch, uint32_t events);

/* Waits, and fires watches. True if a time given to loop_is_due() has come: ask about each again.
 */
bool loop_turn(struct loop *loop);

/* Whether that time has come. If not, the loop wakes for it. */
bool loop_is_due(struct loop *loop, int64_t time_ms);

/* Starts full. */
struct allowance {
    int64_t per_second, burst;
    int64_t refilled_us; /* when all that was spent will be back */
};

bool allowance_spend(struct allowance *allowance, const struct loop *loop);
