#include "worker/runtimes/e2b/events.h"

#include "lib/http/envelope.h"
#include "schemas/document.h"

#define EVENT_MAX_BYTES ((size_t)2 * MIB)

static bool malformed(struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE, "the service sent a malformed event");
}

static bool take_frames(struct events *events, struct error *err)
{
    struct frame frame;
    while (channel_next(&events->channel, &frame, err)) {
        if (frame.type == 0) {
            return true;
        }
        if (frame.type == FRAME_USAGE) {
            if (!usage_message_decode(frame_cursor(&frame), &events->usage, err)) {
                return false;
            }
            events->has_greeted = true;
        } else if (events->has_greeted) {
            channel_send(&events->channel, frame.type, frame.stream, frame.payload, frame.size);
        } else {
            failure_decode(frame_cursor(&frame), err, err);
            return error_wrap(err, "mayfly-init cannot start");
        }
    }
    return false;
}

static bool take_output(struct events *events, const json_t *data, struct error *err)
{
    const json_t *output = json_object_get(data, "stdout");
    const char *text = json_string_value(output ?: json_object_get(data, "stderr")) ?: "";
    if (events->pid == 0 || !document_is_base64(text)) {
        return malformed(err);
    }
    size_t size = 0;
    g_autofree void *bytes = g_base64_decode(text, &size);
    if (output) {
        buffer_put(&events->channel.received, bytes, size);
        return take_frames(events, err);
    }
    g_autofree char *words = g_strndup(bytes, size);
    g_strlcat(events->complaint, words ?: "", sizeof events->complaint);
    return true;
}

static bool report_end(const struct events *events, const json_t *cause, struct error *err)
{
    g_autofree char *words = g_strconcat(json_string_value(cause) ?: "no cause is given",
                                         *events->complaint ? ": " : "", events->complaint, NULL);
    g_autofree char *printable = g_strescape(g_strchomp(words), "\"");
    return error_set(err, ERROR_UNAVAILABLE, "mayfly-init has ended: %.400s", printable);
}

/* Keep-alives, and whatever later versions add, are passed over. */
static bool take_message(struct events *events, enum envelope_kind kind, const json_t *message,
                         struct error *err)
{
    const json_t *event = json_object_get(message, "event");
    const json_t *start = json_object_get(event, "start");
    const json_t *data = json_object_get(event, "data");
    const json_t *end = json_object_get(event, "end");
    if (kind == ENVELOPE_END) {
        return report_end(events, json_object_get(json_object_get(message, "error"), "message"),
                          err);
    }
    if (end) {
        return report_end(events, json_object_get(end, "status"), err);
    }
    if (start && events->pid == 0) {
        events->pid = json_integer_value(json_object_get(start, "pid"));
        return events->pid > 0 || malformed(err);
    }
    return !data || take_output(events, data, err);
}

bool events_feed(struct events *events, const void *data, size_t size, struct error *err)
{
    struct buffer *received = &events->received;
    buffer_put(received, data, size);
    while (buffer_size(received) >= ENVELOPE_HEAD_BYTES) {
        struct cursor in = {buffer_bytes(received), .left = buffer_size(received)};
        enum envelope_kind kind;
        size_t length;
        if (!envelope_read_head(&in, &kind, &length, err) || length > EVENT_MAX_BYTES) {
            return malformed(err);
        }
        if (in.left < length) {
            return true;
        }
        json_auto_t *message = document_from_json((const char *)in.next, length, err);
        buffer_consume(received, ENVELOPE_HEAD_BYTES + length);
        if (!message) {
            return malformed(err);
        }
        if (!take_message(events, kind, message, err)) {
            return false;
        }
    }
    return true;
}

void events_clear(struct events *events)
{
    events->channel.fd = -1;
    channel_clear(&events->channel);
    buffer_clear(&events->received);
}
