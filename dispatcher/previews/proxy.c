#include "dispatcher/previews/proxy.h"

#include <errno.h>
#include <string.h>

#include "dispatcher/e2b/envd.h"
#include "dispatcher/e2b/routes.h"
#include "dispatcher/live/reach.h"
#include "dispatcher/previews/previews.h"

/* Requests at a time. Half of the listener's connections are always left for the API. */
#define MOST_FOR_SANDBOX 256
#define MOST_IN_ALL 2048

#define BLOCK_BYTES (256 * KIB)

struct proxy {
    struct call *call;
    struct preview preview;
    enum approach approach;
    GList link; /* in services->proxies */
    struct stream *stream;

    bool is_uploading; /* the client may have more to send */
    bool is_reading;   /* a read of that is outstanding */

    struct http_reply reply;
    bool is_pulled;     /* the client waits for more of it */
    struct error fault; /* why no more of it will come, if it has a kind */
    bool is_servers_fault;
};

const struct error proxy_no_sandbox = {ERROR_NOT_FOUND, .field = "sandbox"};

static void refuse(struct call *call, const char *message)
{
    struct error err;
    error_record(&err, ERROR_UNAVAILABLE, "%s", message);
    call_refuse(call, 502, "bad_gateway", &err);
}

void proxy_fail(struct call *call, const struct error *err)
{
    if (live_is_absent(err)) {
        envd_refuse(call, error_code(err->kind), err);
    } else if (err->errnum == ECONNREFUSED) {
        /* E2B's clients look for these words. */
        refuse(call, "The sandbox is running but port is not open");
    } else {
        log_about(LOG_LEVEL_DEBUG, LOG_FIELDS(.sandbox = call->id), "preview: %s", err->message);
        refuse(call, "the connection to the sandbox failed");
    }
}

/* Returns its call, which is still to be ended. */
static struct call *proxy_free(struct proxy *proxy)
{
    struct call *call = proxy->call;
    g_queue_unlink(&call->services->proxies, &proxy->link);
    stream_close(proxy->stream, NULL);
    http_reply_clear(&proxy->reply);
    g_free(proxy);
    return call;
}

static void break_off(struct proxy *proxy)
{
    http_request_abort(proxy->call->request);
    call_free(proxy_free(proxy));
}

static void fail(struct proxy *proxy)
{
    struct error fault = proxy->fault;
    if (proxy->is_servers_fault) {
        error_record_context(&fault, "port %u", proxy->preview.port);
        refuse(proxy_free(proxy), fault.message);
    } else {
        proxy_fail(proxy_free(proxy), &fault);
    }
}

static void blame_server(struct proxy *proxy, const char *message)
{
    error_record(&proxy->fault, ERROR_INVALID, "%s", message);
    proxy->is_servers_fault = true;
    fail(proxy);
}

static void step(void *context);

/* From the client. */

static void put_text(struct proxy *proxy, const char *text)
{
    stream_put_bytes(proxy->stream, PIECE_BYTES, text, strlen(text));
}

static void on_upload(struct http_request *request, GBytes *bytes, const struct error *err,
                      void *context)
{
    struct proxy *proxy = context;
    if (err) {
        break_off(proxy);
        return;
    }
    size_t size;
    const void *data = g_bytes_get_data(bytes, &size);
    bool is_chunked = http_request_length(request) == HTTP_LENGTH_UNKNOWN;
    if (is_chunked) {
        g_autofree char *line = g_strdup_printf("%zx\r\n", size);
        put_text(proxy, line);
    }
    if (size > 0) {
        stream_put_bytes(proxy->stream, PIECE_BYTES, data, size);
    }
    if (is_chunked) {
        put_text(proxy, "\r\n");
    }
    /* No PIECE_END follows the last, since many servers take a half-closed client for gone. */
    proxy->is_uploading = size > 0;
    proxy->is_reading = false;
    step(proxy);
}

static void on_client_gone(struct http_request *request, void *proxy)
{
    (void)request;
    break_off(proxy);
}

/* From the server. */

static void take_pieces(struct proxy *proxy)
{
    struct http_reply *reply = &proxy->reply;
    struct piece piece;
    while (reply->stage != HTTP_REPLY_WHOLE && !proxy->fault.kind &&
           reply->body->len < BLOCK_BYTES && stream_take(proxy->stream, &piece)) {
        if (piece.kind == PIECE_BYTES) {
            size_t size;
            const char *data = g_bytes_get_data(piece.bytes, &size);
            proxy->is_servers_fault = !http_reply_feed(reply, data, size, &proxy->fault);
        } else if (piece.kind == PIECE_CLOSED && piece.err) {
            proxy->fault = *piece.err;
        } else if (piece.kind == PIECE_CLOSED || piece.kind == PIECE_END) {
            proxy->is_servers_fault = !http_reply_close(reply, &proxy->fault);
        }
    }
}

static void on_pull(struct http_request *request, const struct error *err, void *context)
{
    (void)request;
    struct proxy *proxy = context;
    if (err) {
        break_off(proxy);
    } else {
        proxy->is_pulled = true;
        step(proxy);
    }
}

static void send_more(struct proxy *proxy)
{
    struct http_reply *reply = &proxy->reply;
    if (reply->body->len > 0) {
        g_autoptr(GBytes) chunk = g_string_free_to_bytes(reply->body);
        reply->body = g_string_new("");
        proxy->is_pulled = false;
        http_request_send(proxy->call->request, chunk);
    } else if (reply->stage == HTTP_REPLY_WHOLE) {
        call_end(proxy_free(proxy));
    } else if (proxy->fault.kind) {
        break_off(proxy);
    }
}

static void pass_reply(struct proxy *proxy)
{
    struct call *call = proxy->call;
    struct http_reply *reply = &proxy->reply;
    bool is_head = g_str_equal(http_request_method(call->request), "HEAD");
    headers_for_client(call, proxy->approach, reply);
    call->is_streaming = true;
    call->status = reply->status;
    if (reply->status == 101) {
        http_request_upgrade(call->request, "websocket", on_pull, proxy);
        proxy->is_uploading = true;
    } else if (reply->stage == HTTP_REPLY_WHOLE && (proxy->is_uploading || !is_head)) {
        http_request_reply(call->request, reply->status, NULL, reply->body->str, reply->body->len);
        call_free(proxy_free(proxy));
    } else {
        http_request_stream(call->request, reply->status, NULL, reply->length, on_pull, proxy);
    }
}

/* The listener cannot stream a reply while it reads a body, so one that begins early is held. */
static void start_reply(struct proxy *proxy)
{
    const struct http_reply *reply = &proxy->reply;
    bool has_head = http_reply_has_head(reply);
    if (has_head && reply->status == 101 &&
        !headers_ask_for_websocket(proxy->call->request, proxy->approach)) {
        blame_server(proxy, "the server switched protocols unasked");
    } else if (reply->stage == HTTP_REPLY_WHOLE || (has_head && !proxy->is_uploading)) {
        pass_reply(proxy);
    } else if (proxy->fault.kind) {
        fail(proxy);
    } else if (reply->body->len >= BLOCK_BYTES && !proxy->is_reading) {
        blame_server(proxy, "the server replied at length before it had read the request's body");
    }
}

/* Moves what can be moved, in both directions. */
static void step(void *context)
{
    struct proxy *proxy = context;
    if (proxy->is_uploading && !proxy->is_reading && stream_has_room(proxy->stream)) {
        proxy->is_reading = true;
        http_request_read_some(proxy->call->request, BLOCK_BYTES, on_upload, proxy);
    }
    if (!proxy->call->is_streaming) {
        take_pieces(proxy);
        start_reply(proxy);
    } else if (proxy->is_pulled) {
        take_pieces(proxy);
        send_more(proxy);
    }
}

static bool check_room(const struct services *services, const char *id, struct error *err)
{
    if (services->is_stopping) {
        return error_set(err, ERROR_UNAVAILABLE, "this dispatcher is stopping");
    }
    if (services->proxies.length >= MOST_IN_ALL) {
        return error_set(err, ERROR_UNAVAILABLE,
                         "this dispatcher has %d requests to previews under way", MOST_IN_ALL);
    }
    int count = 0;
    for (const GList *link = services->proxies.head; link; link = link->next) {
        count += g_str_equal(((const struct proxy *)link->data)->preview.id, id);
    }
    return count < MOST_FOR_SANDBOX ||
           error_set(err, ERROR_OVER_QUOTA, "this sandbox has %d requests under way", count);
}

void proxy_start(struct call *call, const struct preview *preview, enum approach approach)
{
    struct error err;
    g_autofree char *head = headers_for_server(call, approach, &err);
    if (!head || !check_room(call->services, preview->id, &err)) {
        call_fail(call, &err);
        return;
    }
    json_t *request = json_pack("{ss si}", "op", "connect", "port", (int)preview->port);
    struct proxy *proxy = g_new(struct proxy, 1);
    *proxy = (struct proxy){
        call,
        *preview,
        approach,
        .link = {.data = proxy},
        .stream = reach_open(call->services, call->project, preview->id, request),
        .is_uploading = http_request_length(call->request) != 0,
    };
    http_reply_init(&proxy->reply, g_str_equal(http_request_method(call->request), "HEAD"));
    g_queue_push_tail_link(&call->services->proxies, &proxy->link);
    put_text(proxy, head);
    http_request_on_close(call->request, on_client_gone, proxy);
    stream_watch(proxy->stream, step, proxy);
}

void previews_forward(struct call *call, const char *id, uint16_t port)
{
    struct preview preview = {.port = port};
    g_strlcpy(preview.id, id, sizeof preview.id);
    call->dialect = &e2b_dialect;
    proxy_start(call, &preview, APPROACH_API);
}
