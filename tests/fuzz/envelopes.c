/* The envelopes of the Connect protocol. Whatever is read is read again once it has been written.
 */
#include "lib/http/envelope.h"
#include "schemas/document.h"
#include "tests/fuzz/fuzz.h"
#include "worker/runtimes/e2b/events.h"

static json_t *read_next(struct cursor *in, struct error *err)
{
    size_t size = 0;
    if (!envelope_read_head(in, NULL, &size, err)) {
        return NULL;
    }
    REQUIRE(size > 0 && size <= ENVELOPE_MAX_BYTES);
    struct cursor text = fuzz_take(in, size);
    json_auto_t *message =
        document_from_json(text.left ? (const char *)text.next : "", text.left, err);
    bool is_good =
        message && (json_is_object(message) || error_set(err, ERROR_INVALID, "is no object"));
    return is_good ? json_incref(message) : NULL;
}

void fuzz_envelopes(struct cursor in)
{
    struct error err;
    for (json_t *message; (message = read_next(&in, &err)); json_decref(message)) {
        CLEANUP(buffer_clear) struct buffer out = {0};
        envelope_put(&out, ENVELOPE_MESSAGE, json_incref(message));
        struct cursor written = {buffer_bytes(&out), .left = buffer_size(&out)};
        json_auto_t *again = read_next(&written, &err);
        REQUIRE(json_equal(message, again) && cursor_finished(&written));
    }
    fuzz_check_error(&err);
}

/* The events of a hosted init. The first byte says in what pieces the rest arrives. */
void fuzz_hosted_events(struct cursor in)
{
    size_t piece_bytes = (size_t)cursor_u8(&in) + 1;
    size_t total = in.left;
    CLEANUP(events_clear) struct events events = EVENTS_NONE;
    struct error err;
    while (in.left > 0) {
        struct cursor piece = fuzz_take(&in, piece_bytes);
        if (!events_feed(&events, piece.next, piece.left, &err)) {
            fuzz_check_error(&err);
            REQUIRE(*err.field == '\0');
            return;
        }
        REQUIRE(buffer_size(&events.channel.unsent) <= (events.has_greeted ? total : 0));
        REQUIRE(events.usage.cpu_ns >= 0 && events.usage.peak_memory_bytes >= 0);
    }
}
