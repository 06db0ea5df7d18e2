#include "worker/sandbox/sandbox.h"

#include <glib.h>
#include <sys/socket.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/wire/message.h"
#include "worker/sandbox/internal.h"

struct measurer {
    void (*done)(void *context, const struct sandbox_usage *usage);
    void *context;
};

static void event_clear(struct event **event)
{
    if (*event) {
        event_free(*event);
    }
    *event = NULL;
}

static void close_channel(struct sandbox *sandbox)
{
    event_clear(&sandbox->readable);
    event_clear(&sandbox->writable);
    fd_close(&sandbox->channel.fd);
}

/* Live tasks stay until the release, since their many holders have yet to let go of them. */
static void hang_up(struct sandbox *sandbox)
{
    sandbox->phase = SANDBOX_ENDED;
    for (const GList *link = sandbox->tasks.head, *next; link; link = next) {
        struct task *task = link->data;
        next = link->next;
        if (!task->live_events) {
            task_free(task);
        }
    }
    g_queue_clear_full(&sandbox->measurers, g_free);
    event_clear(&sandbox->announcement);
    close_channel(sandbox);
}

/* A sandbox is counted, so that a callback can release it under the function that fired it. */
static void destroy(void *sandbox)
{
    channel_clear(&((struct sandbox *)sandbox)->channel);
    fd_close(&((struct sandbox *)sandbox)->knell_fd);
}

static void let_go(struct sandbox **sandbox)
{
    g_rc_box_release_full(*sandbox, destroy);
}

static void dismiss_keeper(struct sandbox *sandbox)
{
    if (sandbox->keeper) {
        sandbox->knell_fd = keeper_dismiss(g_steal_pointer(&sandbox->keeper));
    }
}

static void lose(struct sandbox *sandbox, bool lease_expired, const struct error *cause)
{
    struct error err = *cause;
    hang_up(sandbox);
    dismiss_keeper(sandbox);
    sandbox->events->lost(sandbox->context, lease_expired, &err);
}

static void lose_to_deadline(struct sandbox *sandbox)
{
    struct error err;
    error_record(&err, ERROR_UNAVAILABLE, "the sandbox outlived its lease, and was killed");
    lose(sandbox, true, &err);
}

/* A channel that breaks is often only the symptom, and the keeper has sent the cause. */
static void lose_channel(struct sandbox *sandbox, struct error *err)
{
    struct keeper_reply reply;
    if (!keeper_last_words(sandbox->keeper, &reply)) {
        error_record_context(err, "lost the sandbox's init");
        err->kind = ERROR_SYSTEM;
        lose(sandbox, false, err);
    } else if (reply.type == KEEPER_EXPIRED) {
        lose_to_deadline(sandbox);
    } else {
        lose(sandbox, false, &reply.failure);
    }
}

void sandbox_flush(struct sandbox *sandbox)
{
    /* If the channel is broken, reading it will tell. */
    struct error ignored;
    if (sandbox->writable && channel_flush(&sandbox->channel, &ignored) &&
        buffer_size(&sandbox->channel.unsent) > 0) {
        event_add(sandbox->writable, NULL);
    }
}

static void on_writable(evutil_socket_t fd, short what, void *sandbox)
{
    (void)fd;
    (void)what;
    sandbox_flush(sandbox);
}

static bool finish_turn(struct sandbox *sandbox, struct error *err)
{
    sandbox_flush(sandbox);
    if (sandbox->tasks.length == 0) {
        channel_trim(&sandbox->channel);
    }
    /* Each task's start and a window of input; an init that lets more pile up is not reading. */
    size_t most = (sandbox->tasks.length + LANES_MAX) * FRAME_PAYLOAD_MAX;
    return buffer_size(&sandbox->channel.unsent) <= most ||
           error_set(err, ERROR_SYSTEM, "it has stopped reading");
}

static bool take_frames(struct sandbox *sandbox, struct error *err)
{
    while (sandbox->readable) {
        struct frame frame;
        if (!channel_next(&sandbox->channel, &frame, err)) {
            return false;
        }
        if (frame.type == 0) {
            return finish_turn(sandbox, err);
        }
        if (frame.type == FRAME_BROKEN) {
            failure_decode(frame_cursor(&frame), err, err);
            return false;
        }
        if (!task_receive(sandbox, &frame, err)) {
            return false;
        }
    }
    return true;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    CLEANUP(let_go) struct sandbox *sandbox = g_rc_box_acquire(context);
    struct error err;
    if (!channel_fill(&sandbox->channel, &err) || !take_frames(sandbox, &err)) {
        lose_channel(sandbox, &err);
    }
}

static void announce(struct sandbox *sandbox)
{
    if (!sandbox->keeper) {
        lose(sandbox, false, &sandbox->failure);
        return;
    }
    if (clock_boot_ms() >= sandbox->deadline_ms) {
        lose_to_deadline(sandbox);
        return;
    }
    struct event_base *base = pool_base(sandbox->pool);
    int fd = sandbox->channel.fd = fd_steal(&sandbox->keeper->channel_fd);
    sandbox->readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, sandbox);
    sandbox->writable = event_new(base, fd, EV_WRITE, on_writable, sandbox);
    event_add(sandbox->readable, NULL);
    sandbox->phase = SANDBOX_READY;
    if (sandbox->restarted) {
        sandbox->restarted(sandbox->request_context);
    } else {
        sandbox->events->ready(sandbox->context);
    }
}

static void on_announcement(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct sandbox *sandbox = context;
    if (sandbox->phase != SANDBOX_READY) {
        announce(sandbox);
    } else if (clock_boot_ms() >= sandbox->deadline_ms) {
        lose_to_deadline(sandbox);
    } else {
        sandbox->events->ready(sandbox->context);
    }
}

/* The deadline is in the keeper's socket before any task can start, so only limits need a wait. */
static void arm(struct sandbox *sandbox)
{
    bool in_force = keeper_limits_equal(&sandbox->keeper->limits, &sandbox->limits);
    sandbox->keeper->limits = sandbox->limits;
    keeper_request(sandbox->keeper, KEEPER_ARM, sandbox->deadline_ms);
    if (in_force) {
        event_active(sandbox->announcement, EV_TIMEOUT, 0);
    }
}

/* One request at a time, or the keeper and we could each wait for the other to read. */
static void ask_for_usage(struct sandbox *sandbox)
{
    if (sandbox->measuring == 0 && sandbox->measurers.length > 0) {
        sandbox->measuring = sandbox->measurers.length;
        keeper_request(sandbox->keeper, KEEPER_MEASURE, 0);
    }
}

static void report_usage(struct sandbox *borrowed, const struct keeper_usage *raw)
{
    CLEANUP(let_go) struct sandbox *sandbox = g_rc_box_acquire(borrowed);
    struct sandbox_usage usage = {
        .cpu_ms = (raw->cpu_ns + 500000) / 1000000,
        .peak_memory_bytes = raw->peak_memory_bytes,
        .oom_kills = raw->oom_kills,
        .hit_process_limit = raw->refused_forks > 0,
        .memory_bytes = raw->memory_bytes,
        .cache_bytes = raw->cache_bytes,
        .disk_bytes = raw->disk_bytes,
    };
    for (; sandbox->measuring > 0 && sandbox->measurers.length > 0; sandbox->measuring--) {
        g_autofree struct measurer *measurer = g_queue_pop_head(&sandbox->measurers);
        measurer->done(measurer->context, &usage);
    }
    ask_for_usage(sandbox);
}

/* What init has sent is taken first. The commands are then told what it would have said. */
static void collapse(struct sandbox *borrowed)
{
    CLEANUP(let_go) struct sandbox *sandbox = g_rc_box_acquire(borrowed);
    shutdown(sandbox->channel.fd, SHUT_RD);
    struct error err;
    while (channel_fill(&sandbox->channel, &err) && take_frames(sandbox, &err)) {
    }
    bool has_told = false;
    for (; sandbox->phase == SANDBOX_READY && task_collapse(sandbox); has_told = true) {
        close_channel(sandbox);
    }
    if (sandbox->phase != SANDBOX_ENDED && (!has_told || sandbox->tasks.head)) {
        error_record(&err, ERROR_SYSTEM, "the sandbox's kernel died at one of its limits");
        lose(sandbox, false, &err);
    }
}

static void on_reply(void *context, struct keeper *keeper, const struct keeper_reply *reply)
{
    (void)keeper;
    struct sandbox *sandbox = context;
    switch (reply->type) {
    case KEEPER_READY:
        arm(sandbox);
        break;
    case KEEPER_ARMED:
        announce(sandbox);
        break;
    case KEEPER_MEASURED:
        report_usage(sandbox, &reply->usage);
        break;
    case KEEPER_COMMITTED:
        sandbox->committed(sandbox->request_context);
        break;
    case KEEPER_OUT_OF_MEMORY:
        if (sandbox->events->out_of_memory) {
            sandbox->events->out_of_memory(sandbox->context);
        }
        break;
    case KEEPER_COLLAPSED:
        collapse(sandbox);
        break;
    case KEEPER_EXPIRED:
        lose_to_deadline(sandbox);
        break;
    default:
        lose(sandbox, false, &reply->failure);
    }
}

static struct sandbox *sandbox_new(struct sandbox_pool *pool, int64_t deadline_ms,
                                   const struct sandbox_events *events, void *context)
{
    struct sandbox *sandbox = g_rc_box_new(struct sandbox);
    *sandbox = (struct sandbox){
        .pool = pool,
        .knell_fd = -1,
        .user = "",
        .deadline_ms = deadline_ms,
        .events = events,
        .context = context,
        .announcement = event_new(pool_base(pool), -1, 0, on_announcement, sandbox),
        .channel = {.fd = -1, .payload_max = FRAME_DATA_MAX},
    };
    return sandbox;
}

/* With no keeper, its `failure` says why. */
static void place(struct sandbox *sandbox, struct keeper *keeper,
                  const struct keeper_limits *limits)
{
    sandbox->limits = *limits;
    sandbox->keeper = keeper;
    if (!sandbox->keeper) {
        event_active(sandbox->announcement, EV_TIMEOUT, 0);
        return;
    }
    sandbox->keeper->listener = on_reply;
    sandbox->keeper->context = sandbox;
    if (!sandbox->keeper->preparing) {
        arm(sandbox);
    }
}

struct sandbox *sandbox_take_ordered(struct sandbox_pool *pool, const struct keeper_open *order,
                                     int64_t deadline_ms, const struct sandbox_events *events,
                                     void *context)
{
    struct sandbox *sandbox = sandbox_new(pool, deadline_ms, events, context);
    place(sandbox, pool_take(pool, order, &sandbox->failure), &order->limits);
    return sandbox;
}

/* What was to be sent was for an init that is about to die, and that is no loss. */
static void await_successor(struct sandbox *sandbox)
{
    close_channel(sandbox);
    buffer_clear(&sandbox->channel.unsent);
    sandbox->phase = SANDBOX_STARTING;
}

struct sandbox *sandbox_take_helper(struct sandbox *live, enum keeper_request_type type,
                                    const struct keeper_limits *limits, int64_t deadline_ms,
                                    const struct sandbox_events *events, void *context)
{
    struct sandbox *helper = sandbox_new(live->pool, deadline_ms, events, context);
    if (type == KEEPER_SEED) {
        await_successor(live);
    }
    place(helper,
          keeper_open_deputy(pool_base(live->pool), live->keeper, type, limits, &helper->failure),
          limits);
    return helper;
}

struct sandbox *sandbox_take(struct sandbox_pool *pool, struct layer_list layers,
                             const struct limits *limits, int64_t deadline_ms,
                             const struct sandbox_events *events, void *context)
{
    struct sandbox *sandbox = sandbox_new(pool, deadline_ms, events, context);
    struct keeper_open order;
    bool is_valid = pool_make_order(layers, limits, &order, &sandbox->failure);
    place(sandbox, is_valid ? pool_take(pool, &order, &sandbox->failure) : NULL, &order.limits);
    return sandbox;
}

void sandbox_hand_over(struct sandbox *sandbox, int64_t deadline_ms,
                       const struct sandbox_events *events, void *context)
{
    sandbox->events = events;
    sandbox->context = context;
    sandbox_renew(sandbox, deadline_ms);
    event_active(sandbox->announcement, EV_TIMEOUT, 0);
}

int sandbox_take_gateway(struct sandbox *sandbox)
{
    return fd_steal(&sandbox->keeper->gateway_fd);
}

void sandbox_renew(struct sandbox *sandbox, int64_t deadline_ms)
{
    sandbox->deadline_ms = deadline_ms;
    if (sandbox->keeper && !sandbox->keeper->preparing) {
        keeper_request(sandbox->keeper, KEEPER_RENEW, deadline_ms);
    }
}

void sandbox_measure(struct sandbox *sandbox,
                     void (*done)(void *context, const struct sandbox_usage *usage), void *context)
{
    if (sandbox->phase == SANDBOX_READY) {
        struct measurer measurer = {done, context};
        g_queue_push_tail(&sandbox->measurers, g_memdup2(&measurer, sizeof measurer));
        ask_for_usage(sandbox);
    }
}

void sandbox_set_user(struct sandbox *sandbox, const char *user)
{
    sandbox->user = user;
}

void sandbox_expose_changes(struct sandbox *sandbox, void (*done)(void *context), void *context)
{
    if (sandbox->phase == SANDBOX_READY) {
        await_successor(sandbox);
        sandbox->restarted = done;
        sandbox->request_context = context;
        sandbox->keeper->root.kind = ROOT_EXPORT;
        keeper_request(sandbox->keeper, KEEPER_EXPORT, 0);
    }
}

void sandbox_restart(struct sandbox *sandbox, void (*done)(void *context), void *context)
{
    sandbox->restarted = done;
    sandbox->request_context = context;
    keeper_request(sandbox->keeper, KEEPER_RESTART, 0);
}

void sandbox_thaw(struct sandbox *sandbox)
{
    keeper_request(sandbox->keeper, KEEPER_THAW, 0);
}

void sandbox_commit(struct sandbox *sandbox, int64_t bytes, void (*done)(void *context),
                    void *context)
{
    if (sandbox->phase == SANDBOX_READY) {
        /* Init is about to die, and that is no loss. */
        close_channel(sandbox);
        sandbox->keeper->layer_bytes = bytes;
        sandbox->committed = done;
        sandbox->request_context = context;
        keeper_request(sandbox->keeper, KEEPER_COMMIT, 0);
    }
}

void sandbox_release(struct sandbox *sandbox)
{
    if (!sandbox) {
        return;
    }
    if (sandbox->keeper) {
        pool_give_back(sandbox->pool, g_steal_pointer(&sandbox->keeper));
    }
    hang_up(sandbox);
    while (sandbox->tasks.head) {
        task_free(sandbox->tasks.head->data);
    }
    let_go(&sandbox);
}

int sandbox_abandon(struct sandbox *sandbox)
{
    dismiss_keeper(sandbox);
    int fd = fd_steal(&sandbox->knell_fd);
    sandbox_release(sandbox);
    return fd;
}
