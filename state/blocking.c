#include "state/blocking.h"

#include "lib/base/clock.h"

/* How often a wait looks whether it should stop. */
#define TICK_MS 50

struct wait {
    blocking_read *read;
    void *into;
    struct error *err;
    bool is_over, has_failed;
};

struct blocking {
    const atomic_bool *is_stopping;
    struct event_base *base;
    struct event *tick;
    struct state *state;
    struct wait *wait; /* NULL for a reply that nobody waits for any more */
};

static void on_tick(int fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
}

struct blocking *blocking_new(const struct settings *settings, const atomic_bool *is_stopping,
                              struct error *err)
{
    struct event_base *base = event_base_new();
    if (!base) {
        error_record_errno(err, "make an event loop");
        return NULL;
    }
    struct blocking *blocking = g_new(struct blocking, 1);
    *blocking = (struct blocking){
        .is_stopping = is_stopping,
        .base = base,
        .tick = event_new(base, -1, EV_PERSIST, on_tick, NULL),
        .state = state_new(base, settings, err),
    };
    struct timeval interval = clock_interval(TICK_MS);
    evtimer_add(blocking->tick, &interval);
    if (!blocking->state) {
        blocking_drop(&blocking);
    }
    return blocking;
}

void blocking_drop(struct blocking **blocking)
{
    if (*blocking) {
        state_free((*blocking)->state);
        event_free((*blocking)->tick);
        /* libevent ends a freed connection on the loop's next turn. */
        event_base_loop((*blocking)->base, EVLOOP_NONBLOCK);
        event_base_free((*blocking)->base);
        g_clear_pointer(blocking, g_free);
    }
}

struct state *blocking_state(const struct blocking *blocking)
{
    return blocking->state;
}

void blocking_done(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct wait *wait = ((struct blocking *)context)->wait;
    if (!wait) {
        return;
    }
    wait->is_over = true;
    wait->has_failed = err != NULL;
    if (err) {
        *wait->err = *err;
    } else if (wait->read) {
        wait->read(wait->into, reply);
    }
}

static bool turn(struct blocking *blocking, struct error *err)
{
    if (*blocking->is_stopping) {
        return error_set(err, ERROR_UNAVAILABLE, "stopping");
    }
    event_base_loop(blocking->base, EVLOOP_ONCE);
    return true;
}

bool blocking_await(struct blocking *blocking, blocking_read *read, void *into, struct error *err)
{
    struct wait wait = {.read = read, .into = into, .err = err};
    blocking->wait = &wait;
    while (!wait.is_over && turn(blocking, err)) {
    }
    blocking->wait = NULL;
    return wait.is_over && !wait.has_failed;
}

bool blocking_pause(struct blocking *blocking, int64_t duration_ms, struct error *err)
{
    for (int64_t end_ms = clock_boot_ms() + duration_ms; clock_boot_ms() < end_ms;) {
        if (!turn(blocking, err)) {
            return false;
        }
    }
    return true;
}
