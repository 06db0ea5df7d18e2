#include "worker/runtimes/e2b/conduit.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "lib/base/cleanup.h"
#include "lib/base/units.h"
#include "lib/wire/flow.h"
#include "worker/runtimes/e2b/events.h"

/* A whole window goes in one request, since each costs a round trip. */
#define INPUT_BYTES (2 * FLOW_WINDOW)
#define INPUT_TRIES 30
#define INPUT_PAUSE_MS SECOND_MS

struct conduit {
    int channel_fd;
    int broken_fd;
    atomic_bool is_broken; /* or is being freed */
    struct caller listener, speaker;
    GThread *listening, *speaking;
    struct events events; /* the listening thread's; its pid is set before there is one */

    GMutex lock; /* of these two */
    struct error failure;
    struct usage_message usage;
};

static void break_off(struct conduit *conduit, const struct error *err)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&conduit->lock);
    if (!conduit->is_broken) {
        conduit->failure = *err;
        conduit->is_broken = true;
        eventfd_write(conduit->broken_fd, 1);
    }
}

/* Waits for the channel, or with no `events` for the time alone. False once it is broken. */
static bool await(const struct conduit *conduit, short events, int64_t timeout_ms)
{
    struct pollfd watches[] = {{conduit->broken_fd, POLLIN, 0},
                               {events ? conduit->channel_fd : -1, events, 0}};
    TEMP_FAILURE_RETRY(poll(watches, G_N_ELEMENTS(watches), (int)timeout_ms));
    return !conduit->is_broken;
}

static bool hear(struct conduit *conduit, struct error *err)
{
    char bytes[FRAME_DATA_MAX];
    size_t size;
    if (!http_client_read(conduit->listener.client, bytes, sizeof bytes, &size, err)) {
        return error_wrap(err, "lost the hosted sandbox");
    }
    return size > 0 ? events_feed(&conduit->events, bytes, size, err)
                    : error_set(err, ERROR_UNAVAILABLE, "the service has hung up on mayfly-init");
}

/* A worker that has closed the channel is about to dismiss the keeper, and that is no failure. */
static bool pass_on(struct conduit *conduit)
{
    g_mutex_lock(&conduit->lock);
    conduit->usage = conduit->events.usage;
    g_mutex_unlock(&conduit->lock);
    struct channel *channel = &conduit->events.channel;
    while (buffer_size(&channel->unsent) > 0) {
        if (!await(conduit, POLLOUT, -1) || !channel_flush(channel, &(struct error){0})) {
            return false;
        }
    }
    return !conduit->is_broken;
}

static void *listen_to_init(void *context)
{
    struct conduit *conduit = context;
    struct error err;
    while (pass_on(conduit)) {
        if (!hear(conduit, &err)) {
            break_off(conduit, &err);
        }
    }
    return NULL;
}

/* Only a 429 proves that the bytes did not arrive, so that they can be sent again. */
static bool say(struct conduit *conduit, const void *data, size_t size, struct error *err)
{
    struct caller *speaker = &conduit->speaker;
    for (int tries = 1; !service_send_input(speaker, conduit->events.pid, data, size, err);
         tries++) {
        if (speaker->status != 429 || tries == INPUT_TRIES ||
            !await(conduit, 0, MAX(speaker->pause_ms, INPUT_PAUSE_MS))) {
            return false;
        }
    }
    return true;
}

static void *speak_to_init(void *context)
{
    struct conduit *conduit = context;
    g_autofree void *bytes = g_malloc(INPUT_BYTES);
    struct error err;
    ssize_t size;
    while (await(conduit, POLLIN, -1) &&
           (size = recv(conduit->channel_fd, bytes, INPUT_BYTES, MSG_DONTWAIT)) > 0) {
        if (!say(conduit, bytes, (size_t)size, &err)) {
            break_off(conduit, &err);
        }
    }
    return NULL;
}

static bool start_init(struct conduit *conduit, const char *script, struct error *err)
{
    if (conduit->broken_fd < 0) {
        return error_from_errno(err, "make an eventfd");
    }
    bool is_well = service_start(&conduit->listener, script, err);
    while (is_well && !conduit->events.has_greeted) {
        is_well = hear(conduit, err);
    }
    http_client_lift_deadline(conduit->listener.client);
    return is_well;
}

struct conduit *conduit_open(struct rental *rental, const char *script, int channel_fd,
                             struct error *err)
{
    struct conduit *conduit = g_new(struct conduit, 1);
    *conduit = (struct conduit){
        channel_fd,
        eventfd(0, EFD_CLOEXEC),
        .listener = {rental, http_client_new(), .is_interrupted = &conduit->is_broken},
        .speaker = {rental, http_client_new(), .is_interrupted = &conduit->is_broken},
        .events = EVENTS_NONE,
    };
    conduit->events.channel.fd = channel_fd;
    g_mutex_init(&conduit->lock);
    if (!start_init(conduit, script, err)) {
        conduit_free(conduit);
        return NULL;
    }
    conduit->listening = g_thread_new("e2b-listen", listen_to_init, conduit);
    return conduit;
}

void conduit_let_in(struct conduit *conduit)
{
    conduit->speaking = conduit->speaking ?: g_thread_new("e2b-speak", speak_to_init, conduit);
}

int conduit_broken_fd(const struct conduit *conduit)
{
    return conduit->broken_fd;
}

struct error conduit_failure(struct conduit *conduit)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&conduit->lock);
    return conduit->failure;
}

struct usage_message conduit_usage(struct conduit *conduit)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&conduit->lock);
    return conduit->usage;
}

void conduit_free(struct conduit *conduit)
{
    if (!conduit) {
        return;
    }
    break_off(conduit, &(struct error){0});
    g_clear_pointer(&conduit->listening, g_thread_join);
    g_clear_pointer(&conduit->speaking, g_thread_join);
    http_client_free(conduit->listener.client);
    http_client_free(conduit->speaker.client);
    events_clear(&conduit->events);
    fd_close(&conduit->broken_fd);
    g_mutex_clear(&conduit->lock);
    g_free(conduit);
}
