/* Server streams. The answer starts with its first message, so that a dead sandbox is a 502. */
#include <errno.h>

#include "dispatcher/e2b/rpc.h"
#include "dispatcher/live/reach.h"
#include "lib/base/cleanup.h"
#include "lib/http/envelope.h"
#include "lib/loop/alarm.h"

#define KEEPALIVE_SECONDS 50

struct server_stream {
    struct call *call;
    struct stream *stream;
    rpc_translator *translate;
    json_t *keepalive;
    struct alarm *quiet, *deadline;
    struct buffer unsent;
    bool is_sending; /* until the next pull */
    bool is_over;    /* `unsent` has the last envelope */
};

static struct call *release(struct server_stream *relay)
{
    struct call *call = relay->call;
    stream_close(relay->stream, NULL);
    json_decref(relay->keepalive);
    alarm_free(relay->quiet);
    alarm_free(relay->deadline);
    buffer_clear(&relay->unsent);
    g_free(relay);
    return call;
}

static void conclude(struct server_stream *relay, const struct error *err)
{
    rpc_put_end(&relay->unsent, err);
    relay->is_over = true;
    alarm_cancel(relay->deadline);
}

/* False if it has ended the call. */
static bool take_piece(struct server_stream *relay, const struct piece *piece)
{
    bool is_closed = piece->kind == PIECE_CLOSED;
    struct error err = is_closed && piece->err ? *piece->err : (struct error){0};
    if (live_is_absent(&err) && !relay->call->is_streaming) {
        call_fail(release(relay), &err);
        return false;
    }
    /* A client that hears this asks /health what has become of the sandbox. */
    err.kind = live_is_absent(&err) ? ERROR_UNAVAILABLE : err.kind;
    json_auto_t *messages = json_array();
    bool is_good = !err.kind && relay->translate(relay->call, piece, messages, &err);
    for (size_t i = 0; i < json_array_size(messages); i++) {
        envelope_put(&relay->unsent, ENVELOPE_MESSAGE, json_incref(json_array_get(messages, i)));
    }
    if (is_closed || !is_good) {
        conclude(relay, is_good ? NULL : &err);
    }
    return true;
}

static void advance(void *context);

static void on_pull(struct http_request *request, const struct error *err, void *context)
{
    (void)request;
    struct server_stream *relay = context;
    relay->is_sending = false;
    if (err) {
        call_end(release(relay));
    } else {
        alarm_set(relay->quiet,
                  SECOND_MS * rpc_header_number(relay->call, "Keepalive-Ping-Interval",
                                                KEEPALIVE_SECONDS, KEEPALIVE_SECONDS));
        advance(relay);
    }
}

static void send_unsent(struct server_stream *relay)
{
    struct call *call = relay->call;
    size_t size = buffer_size(&relay->unsent);
    if (!call->is_streaming && relay->is_over) {
        CLEANUP(buffer_clear) struct buffer whole = relay->unsent;
        relay->unsent = (struct buffer){0};
        call_reply_bytes(release(relay), RPC_STREAM_TYPE, buffer_bytes(&whole), size);
        return;
    }
    relay->is_sending = true;
    if (!call->is_streaming) {
        call->is_streaming = true;
        http_request_stream(call->request, 200, RPC_STREAM_TYPE, HTTP_LENGTH_UNKNOWN, on_pull,
                            relay);
        return;
    }
    g_autoptr(GBytes) chunk = g_bytes_new(buffer_bytes(&relay->unsent), size);
    buffer_clear(&relay->unsent);
    http_request_send(call->request, chunk);
}

static void advance(void *context)
{
    struct server_stream *relay = context;
    if (relay->is_sending) {
        return;
    }
    struct piece piece;
    while (!relay->is_over && buffer_size(&relay->unsent) == 0 &&
           stream_take(relay->stream, &piece)) {
        if (!take_piece(relay, &piece)) {
            return;
        }
    }
    if (buffer_size(&relay->unsent) > 0) {
        send_unsent(relay);
    } else if (relay->is_over) {
        call_end(release(relay));
    }
}

static void on_quiet(void *context)
{
    struct server_stream *relay = context;
    if (!relay->is_sending) {
        envelope_put(&relay->unsent, ENVELOPE_MESSAGE, json_incref(relay->keepalive));
        advance(relay);
    }
}

static void on_deadline(void *context)
{
    conclude(context, &(struct error){ERROR_UNAVAILABLE, ETIME, .message = "the time is up"});
    advance(context);
}

static void on_client_gone(struct http_request *request, void *context)
{
    (void)request;
    struct call *call = release(context);
    call->is_streaming = true;
    call_fail(call, &(struct error){ERROR_UNAVAILABLE, .message = "the client has gone"});
}

void rpc_relay(struct call *call, struct stream *stream, rpc_translator *translate,
               json_t *keepalive)
{
    struct server_stream *relay = g_new(struct server_stream, 1);
    *relay =
        (struct server_stream){call,
                               stream,
                               translate,
                               keepalive,
                               .quiet = alarm_new(call->services->base, on_quiet, relay),
                               .deadline = alarm_new(call->services->base, on_deadline, relay)};
    if (rpc_timeout_ms(call) > 0) {
        alarm_set(relay->deadline, rpc_timeout_ms(call));
    }
    call_reserve_only(call, 0);
    http_request_on_close(call->request, on_client_gone, relay);
    stream_watch(stream, advance, relay);
}
