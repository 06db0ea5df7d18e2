#include "dispatcher/relay.h"

#include "lib/base/id.h"
#include "lib/loop/alarm.h"
#include "state/lookup.h"
#include "state/outbox.h"
#include "state/pipelines.h"
#include "state/topics.h"

/* After a share has gone out, events gather this long, so that a busy fleet sends few requests. */
#define GATHER_MS 100

/* Whoever waits for the same result over HTTP gets the processors first. */
#define COURTESY_MS 5

/* For events that another dispatcher took and did not send, and after a failure. */
#define RECHECK_MS SECOND_MS

struct relay {
    struct state *state;
    struct kafka_producer *producer;
    const char *prefix;
    struct id name;
    struct alarm *alarm;
    bool is_idle;    /* the outbox was empty, and a notice should start the next round */
    bool heard_more; /* a notice came during this round */
    struct receipt sent, sending;
    GArray *messages; /* of struct kafka_message, which own their text and value */
};

static void clear_message(void *pointer)
{
    struct kafka_message *message = pointer;
    g_free((char *)message->topic);
    g_free((char *)message->key);
    g_free((char *)message->trace);
    g_free((char *)message->headers[1].value);
    g_bytes_unref(message->value);
}

/* Takes `topic`, `value` and the header's value. */
static void add_message(struct relay *relay, char *topic, const char *key, const char *trace,
                        GBytes *value, struct kafka_header header)
{
    struct kafka_message message = {
        .topic = topic,
        .keep_forever = true,
        .key = g_strdup(key),
        .value = value,
        .headers = {{HEADER_FORMAT, MESSAGE_FORMAT}, header},
        .trace = *trace ? g_strdup(trace) : NULL,
    };
    g_array_append_val(relay->messages, message);
}

static void add_event(struct relay *relay, struct outbox_event event)
{
    struct rejection *rejection = &event.rejection;
    CLEANUP(stored_job_clear) struct stored_job job = {0};
    struct error err;
    if (!event.view) {
        struct trace_parts trace = trace_split(event.trace);
        trace_point(&trace, &rejection->traceparent, &rejection->tracestate);
        add_message(relay, topic_of_rejects(relay->prefix, event.project), rejection->id,
                    event.trace, g_bytes_new(event.original, event.original_size),
                    (struct kafka_header){HEADER_CAUSE, g_strdup(rejection->message)});
        add_message(relay, topic_of_events(relay->prefix, event.project), rejection->id,
                    event.trace, g_string_free_to_bytes(event_format_rejected(rejection)),
                    (struct kafka_header){0});
    } else if (stored_job_read(&job, event.view, "", &err)) {
        add_message(relay, topic_of_events(relay->prefix, event.project), job.result.summary.id,
                    event.trace,
                    g_string_free_to_bytes(
                        *event.steps
                            ? event_format_pipeline(stored_pipeline_write(&job, event.steps, false))
                            : event_format_finished(&job.result)),
                    (struct kafka_header){HEADER_RECORD,
                                          g_base64_encode(event.original, event.original_size)});
    } else {
        log_about(LOG_LEVEL_ERROR, LOG_FIELDS(.project = event.project), "an event is dropped: %s",
                  err.message);
    }
}

static void on_sent(void *context, const struct error *err)
{
    struct relay *relay = context;
    g_array_set_size(relay->messages, 0);
    if (err) {
        log_warning("send events: %s", err->message);
    } else {
        relay->sent = relay->sending;
    }
    alarm_set(relay->alarm, err ? RECHECK_MS : GATHER_MS);
}

static void on_taken(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct relay *relay = context;
    if (err) {
        alarm_set(relay->alarm, RECHECK_MS);
        return;
    }
    relay->sent = (struct receipt){0};
    const struct redis_reply *events = state_outbox_read(reply, &relay->sending);
    if (redis_count(events) == 0) {
        relay->is_idle = !relay->heard_more;
        alarm_set(relay->alarm, relay->is_idle ? RECHECK_MS : GATHER_MS);
        return;
    }
    for (size_t i = 0; i < redis_count(events); i++) {
        add_event(relay, outbox_event_read(redis_at(events, i)));
    }
    kafka_send(relay->producer, (void *)relay->messages->data, relay->messages->len, on_sent,
               relay);
}

static void take(void *context)
{
    struct relay *relay = context;
    relay->is_idle = relay->heard_more = false;
    state_outbox_take(relay->state, relay->name.text, &relay->sent, on_taken, relay);
}

struct relay *relay_new(struct event_base *base, struct state *state,
                        struct kafka_producer *producer, const char *prefix)
{
    struct relay *relay = g_new(struct relay, 1);
    *relay = (struct relay){
        .state = state,
        .producer = producer,
        .prefix = prefix,
        .name = id_new(),
        .alarm = alarm_new(base, take, relay),
        .is_idle = true,
        .messages = g_array_new(false, false, sizeof(struct kafka_message)),
    };
    g_array_set_clear_func(relay->messages, clear_message);
    return relay;
}

void relay_wake(struct relay *relay)
{
    relay->heard_more = true;
    if (relay->is_idle) {
        relay->is_idle = false;
        alarm_set(relay->alarm, COURTESY_MS);
    }
}

void relay_free(struct relay *relay)
{
    if (relay) {
        alarm_free(relay->alarm);
        g_array_unref(relay->messages);
        g_free(relay);
    }
}
