/*
 * GET /v1/events. A project's listeners share a channel, which reads each event from Redis and
 * formats it once. Only a listener that is behind the channel's last few chunks reads for itself.
 */
#include "state/events.h"

#include "dispatcher/api/access.h"
#include "dispatcher/api/routes.h"
#include "lib/base/clock.h"
#include "lib/loop/alarm.h"

#define MAX_LISTENERS 1000 /* of one project */
#define KEPT_CHUNKS 16
#define GATHER_MS 20
#define TICK_MS (2 * SECOND_MS)
#define HEARTBEAT_MS (15 * SECOND_MS)
#define KEY_TRUST_MS SECOND_MS /* so that a catalog that keeps changing costs little */

struct chunk {
    struct event_id from, to;
    GBytes *text;
};

/* Counted: by each listener, and by a read that is under way. */
struct channel {
    struct services *services;
    char *project;
    struct watch *watch, *catalog_watch;
    struct alarm *alarm;
    struct event_id head; /* "" until the first read */
    GQueue chunks;        /* the newest first */
    GQueue listeners;
    int64_t read_ms, catalog_changed_ms;
    bool is_reading, has_news;
};

struct listener {
    struct channel *channel;
    GList link; /* its data is the call */
    struct event_id position;
    GBytes *first; /* until the reply has started */
    int64_t sent_ms, checked_ms;
    bool is_idle; /* the client is ready for more, and nothing else is awaited */
};

static GString *format_page(const char *project, struct event_page page)
{
    GString *text = g_string_new(NULL);
    if (page.has_gap) {
        g_string_append(text, "event: gap\ndata: {\"type\":\"gap\",\"message\":\"some events since "
                              "that id are no longer kept; list the jobs to catch up\"}\n\n");
    }
    for (size_t i = 0; i < redis_count(page.items); i++) {
        const struct redis_reply *item = redis_at(page.items, i);
        struct error err;
        g_autoptr(GString) data = stored_event_format(project, redis_at(item, 1), false, &err);
        if (data) {
            g_string_append_printf(text, "id: %s\nevent: %s\ndata: %s\n\n",
                                   redis_text(redis_at(item, 0)),
                                   stored_event_type(redis_at(item, 1)), data->str);
        } else {
            log_about(LOG_LEVEL_ERROR, LOG_FIELDS(.project = project), "an event is dropped: %s",
                      err.message);
        }
    }
    return text;
}

/* Listeners. */

static call_step advance;
static http_pull_fn on_pull;
static http_close_fn on_close;

static void send_text(struct call *call, GBytes *text)
{
    ((struct listener *)call->work)->sent_ms = clock_boot_ms();
    http_request_send(call->request, text);
}

/* Takes the text. */
static void start_stream(struct call *call, GString *text)
{
    struct listener *listener = call->work;
    /* So that a client can resume even if it has had no event. */
    g_string_append_printf(text, "retry: 1000\nid: %s\n\n", listener->position.text);
    listener->first = g_string_free_to_bytes(text);
    http_request_on_close(call->request, on_close, call);
    http_request_add_header(call->request, "X-Accel-Buffering", "no"); /* for nginx */
    call_stream(call, "text/event-stream", HTTP_LENGTH_UNKNOWN, on_pull);
}

static void on_own_page(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct call *call = context;
    struct listener *listener = call->work;
    if (err) {
        call_fail(call, err);
        return;
    }
    struct event_page page = state_events_read(reply);
    g_autoptr(GString) text = format_page(call->project, page);
    listener->position = page.reached;
    if (!call->is_streaming) {
        start_stream(call, g_steal_pointer(&text));
    } else if (text->len > 0) {
        g_autoptr(GBytes) bytes = g_string_free_to_bytes(g_steal_pointer(&text));
        send_text(call, bytes);
    } else {
        advance(call);
    }
}

static const struct chunk *next_chunk(const struct listener *listener)
{
    for (const GList *link = listener->channel->chunks.head; link; link = link->next) {
        const struct chunk *chunk = link->data;
        if (g_str_equal(chunk->from.text, listener->position.text)) {
            return chunk;
        }
    }
    return NULL;
}

/* A stream may outlive its key. */
static void check_key_again(struct call *call)
{
    struct listener *listener = call->work;
    listener->checked_ms = clock_boot_ms();
    project_drop(&call->policy);
    json_decref(call->grant.secrets);
    call->grant = (struct grant){0};
    call->project = listener->channel->project;
    access_check(call, call->route->scope, advance);
}

static void advance(struct call *call)
{
    struct listener *listener = call->work;
    const struct channel *channel = listener->channel;
    const struct chunk *chunk = next_chunk(listener);
    bool is_behind = event_id_is_before(&listener->position, &channel->head);
    int64_t now_ms = clock_boot_ms();
    listener->is_idle = false;
    if (call->services->is_stopping || http_request_is_closed(call->request)) {
        call_end(call);
    } else if (!chunk && !is_behind && now_ms < listener->sent_ms + HEARTBEAT_MS) {
        listener->is_idle = true;
    } else if (channel->catalog_changed_ms >= listener->checked_ms &&
               now_ms >= listener->checked_ms + KEY_TRUST_MS) {
        check_key_again(call);
    } else if (chunk) {
        listener->position = chunk->to;
        send_text(call, chunk->text);
    } else if (is_behind) {
        state_events(call->services->state, call->project, &listener->position, &channel->head,
                     on_own_page, call);
    } else {
        g_autoptr(GBytes) comment = g_bytes_new_static(":\n\n", 3);
        send_text(call, comment);
    }
}

static void on_pull(struct http_request *request, const struct error *err, void *context)
{
    (void)request;
    struct call *call = context;
    g_autoptr(GBytes) first = g_steal_pointer(&((struct listener *)call->work)->first);
    if (err) {
        call_end(call);
    } else if (first) {
        send_text(call, first);
    } else {
        advance(call);
    }
}

static void nudge(struct call *call)
{
    if (((struct listener *)call->work)->is_idle) {
        advance(call);
    }
}

static void on_close(struct http_request *request, void *context)
{
    (void)request;
    nudge(context);
}

/* Channels. */

static void chunk_free(void *chunk)
{
    g_bytes_unref(((struct chunk *)chunk)->text);
    g_free(chunk);
}

static void channel_clear(void *pointer)
{
    struct channel *channel = pointer;
    channel->services->channels = g_slist_remove(channel->services->channels, channel);
    watch_free(channel->watch);
    watch_free(channel->catalog_watch);
    alarm_free(channel->alarm);
    g_queue_clear_full(&channel->chunks, chunk_free);
    g_free(channel->project);
}

static void keep_page(struct channel *channel, struct event_page page)
{
    g_autoptr(GBytes) text = g_string_free_to_bytes(format_page(channel->project, page));
    if (page.has_gap) {
        /* Ids may have gone back. */
        g_queue_clear_full(&channel->chunks, chunk_free);
    }
    if (g_bytes_get_size(text) > 0) {
        struct chunk chunk = {channel->head, page.reached, g_steal_pointer(&text)};
        g_queue_push_head(&channel->chunks, g_memdup2(&chunk, sizeof chunk));
    }
    if (channel->chunks.length > KEPT_CHUNKS) {
        chunk_free(g_queue_pop_tail(&channel->chunks));
    }
    channel->head = page.reached;
}

static void on_page(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct channel *channel = context;
    struct event_page page = state_events_read(reply);
    channel->is_reading = false;
    if (!err) {
        keep_page(channel, page);
    }
    alarm_set(channel->alarm, page.has_more ? 0 : channel->has_news && !err ? GATHER_MS : TICK_MS);
    for (GList *link = channel->listeners.head, *next; link; link = next) {
        next = link->next;
        nudge(link->data);
    }
    g_rc_box_release_full(channel, channel_clear);
}

/* Also when there is no news, since reading is what has the events kept. */
static void read_on(void *context)
{
    struct channel *channel = context;
    channel->is_reading = true;
    channel->has_news = false;
    channel->read_ms = clock_boot_ms();
    state_events(channel->services->state, channel->project, &channel->head, NULL, on_page,
                 g_rc_box_acquire(channel));
}

static void on_news(void *context)
{
    struct channel *channel = context;
    if (!channel->is_reading && !channel->has_news) {
        alarm_set(channel->alarm, MAX(channel->read_ms + GATHER_MS - clock_boot_ms(), 0));
    }
    channel->has_news = true;
}

static void on_catalog_change(void *context)
{
    ((struct channel *)context)->catalog_changed_ms = clock_boot_ms();
}

static struct channel *channel_hold(struct services *services, const char *project)
{
    for (const GSList *link = services->channels; link; link = link->next) {
        if (g_str_equal(((struct channel *)link->data)->project, project)) {
            return g_rc_box_acquire(link->data);
        }
    }
    struct channel *channel = g_rc_box_new(struct channel);
    g_autofree char *subject = g_strconcat("events ", project, NULL);
    *channel = (struct channel){
        .services = services,
        .project = g_strdup(project),
        .watch = watch_new(services->watches, subject, on_news, channel),
        .catalog_watch = watch_new(services->watches, "catalog", on_catalog_change, channel),
        .alarm = alarm_new(services->base, read_on, channel)};
    /* It may have changed since the first listener's key was read. */
    channel->catalog_changed_ms = clock_boot_ms() + 1;
    services->channels = g_slist_prepend(services->channels, channel);
    read_on(channel);
    return channel;
}

/* Joining. */

static void clear_listener(void *work)
{
    struct listener *listener = work;
    g_queue_unlink(&listener->channel->listeners, &listener->link);
    g_rc_box_release_full(listener->channel, channel_clear);
    g_bytes_unref(listener->first);
}

static bool admit(const struct call *call, struct listener *listener, struct error *err)
{
    const char *after = http_request_header(call->request, "Last-Event-ID")
                            ?: http_request_parameter(call->request, "after");
    if (after && *after && !event_id_parse(after, &listener->position)) {
        return error_set(err, ERROR_INVALID,
                         "Last-Event-ID must be an event's id, such as 1767225600000-0");
    }
    return listener->channel->listeners.length <= MAX_LISTENERS ||
           error_set(err, ERROR_OVER_QUOTA, "the project has %d listeners on this dispatcher",
                     MAX_LISTENERS);
}

void events_send(struct call *call)
{
    struct listener *listener = call_start_work(call, sizeof *listener, clear_listener);
    listener->channel = channel_hold(call->services, call->project);
    listener->link.data = call;
    listener->checked_ms = clock_boot_ms();
    g_queue_push_tail_link(&listener->channel->listeners, &listener->link);
    struct error err;
    if (admit(call, listener, &err)) {
        state_events(call->services->state, call->project, &listener->position, NULL, on_own_page,
                     call);
    } else {
        call_fail(call, &err);
    }
}
