#include "lib/http/request.h"

#include <sys/socket.h>

#include "lib/base/units.h"
#include "lib/http/exchange.h"
#include "lib/http/farewell.h"
#include "lib/http/tunnel.h"

static void request_clear(void *data)
{
    struct http_request *request = data;
    head_clear(&request->head);
    event_free(request->notice);
    g_array_unref(request->reply_headers);
    g_bytes_unref(request->reply_body);
    g_bytes_unref(request->stream.chunk);
    if (request->read.bytes) {
        g_string_free(request->read.bytes, TRUE);
    }
}

static void release(struct http_request *request)
{
    g_rc_box_release_full(request, request_clear);
}

bool request_is_head(const struct http_request *request)
{
    return g_str_equal(request->head.method, MHD_HTTP_METHOD_HEAD);
}

int request_socket(const struct http_request *request)
{
    return MHD_get_connection_info(request->mhd, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

GString *request_reply_head(const struct http_request *request)
{
    GString *head = g_string_new("");
    g_string_printf(head, "HTTP/1.1 %u %s\r\n", request->status,
                    MHD_get_reason_phrase_for(request->status));
    for (guint i = 0; i < request->reply_headers->len; i++) {
        struct http_pair header = g_array_index(request->reply_headers, struct http_pair, i);
        g_string_append_printf(head, "%s: %s\r\n", header.name, header.value);
    }
    return head;
}

/* Telling the handler. */

void request_notify(struct http_request *request)
{
    if (!request->finished) {
        event_active(request->notice, 0, 0);
    }
}

void request_advance(struct http_request *request, size_t count)
{
    struct stream *stream = &request->stream;
    stream->offset += count;
    if (stream->offset == g_bytes_get_size(stream->chunk)) {
        g_clear_pointer(&stream->chunk, g_bytes_unref);
        request_notify(request);
    }
}

static bool read_overflows(const struct http_request *request)
{
    const struct read *read = &request->read;
    int64_t unread = request->head.length - request->received;
    return read->whole && read->bytes->len + (size_t)MAX(unread, 0) > read->size;
}

size_t request_read_room(const struct http_request *request)
{
    const struct read *read = &request->read;
    if (!read->callback || read_overflows(request)) {
        return 0;
    }
    return MIN(read->size, SIZE_MAX - 1) + read->whole - read->bytes->len;
}

bool request_read_is_over(const struct http_request *request)
{
    const struct read *read = &request->read;
    return read->callback &&
           (request->closed || request->phase == PHASE_REPLY || request_read_room(request) == 0 ||
            (read->eager && read->bytes->len > 0));
}

static void deliver_read(struct http_request *request)
{
    struct read read = request->read;
    struct error err = {0};
    if (request->closed) {
        error_record(&err, ERROR_UNAVAILABLE, "the client has gone");
    } else if (read_overflows(request)) {
        error_record(&err, ERROR_TOO_LARGE, "the body is larger than %s",
                     units_format_size((int64_t)read.size).text);
    }
    request->read = (struct read){0};
    g_autoptr(GBytes) bytes = g_string_free_to_bytes(read.bytes);
    read.callback(request, err.kind ? NULL : bytes, err.kind ? &err : NULL, read.context);
}

static void deliver_pull(struct http_request *request)
{
    struct error err = {0};
    if (request->closed || request_is_head(request)) {
        error_record(&err, ERROR_UNAVAILABLE, "the client %s",
                     request->closed ? "has gone" : "wants no body");
    }
    request->stream.pull_due = false;
    request->stream.pull(request, err.kind ? &err : NULL, request->stream.context);
}

static void on_notice(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct http_request *request = g_rc_box_acquire(context);
    bool was_closed = request->closed;
    if (request_read_is_over(request)) {
        deliver_read(request);
    }
    if (!request->finished && request->stream.pull_due &&
        (request->closed || !request->stream.chunk)) {
        deliver_pull(request);
    }
    if (was_closed && !request->finished && request->close_hook) {
        http_close_fn *hook = request->close_hook;
        request->close_hook = NULL;
        hook(request, request->close_context);
    }
    release(request);
}

/* Telling libmicrohttpd. */

static void resume(struct http_request *request)
{
    if (request->tunnel) {
        tunnel_rouse(request->tunnel);
    } else if (request->suspended) {
        request->suspended = false;
        MHD_resume_connection(request->mhd);
        /* A timer that is already due, since an active event would run ahead of all other I/O. */
        request->home->run_due = true;
        evtimer_add(request->home->timer, &(struct timeval){0});
    }
}

void request_break_off(struct http_request *request)
{
    request->closed = true;
    g_clear_pointer(&request->tunnel, tunnel_free);
    if (request->mhd) {
        /* This reaches libmicrohttpd even while it waits for the client. */
        shutdown(request_socket(request), SHUT_RDWR);
        resume(request);
    }
    request_notify(request);
}

static void leave_home(struct http_request *request)
{
    if (g_steal_pointer(&request->link.data)) {
        g_queue_unlink(&request->home->unfinished, &request->link);
    }
}

static void finish(struct http_request *request)
{
    g_assert(!request->finished);
    request->finished = true;
    request->read.callback = NULL;
    event_del(request->notice);
    leave_home(request);
    resume(request);
    release(request);
}

/* The server's side. */

struct http_request *request_new(struct request_home *home, struct MHD_Connection *mhd,
                                 const char *method, const char *target)
{
    struct http_request *request = g_rc_box_new0(struct http_request);
    head_init(&request->head, mhd, method, target);
    request->home = home;
    request->mhd = mhd;
    request->notice = event_new(home->base, -1, 0, on_notice, request);
    request->reply_headers = g_array_new(FALSE, FALSE, sizeof(struct http_pair));
    request->link.data = request;
    g_queue_push_tail_link(&home->unfinished, &request->link);
    return g_rc_box_acquire(request);
}

bool request_refuse(struct http_request *request)
{
    struct head *head = &request->head;
    unsigned status = MHD_HTTP_BAD_REQUEST;
    if (MHD_get_connection_info(request->mhd, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)
            ->header_size > request->home->max_header_bytes) {
        status = MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE;
        head->flaw = "the headers are too large";
    }
    if (!head->flaw) {
        return false;
    }
    /* Nothing that follows on this connection can be trusted to be a request. */
    head->length = HTTP_LENGTH_UNKNOWN;
    g_autofree char *body = g_strdup_printf(
        "{\"error\":{\"code\":\"invalid\",\"message\":\"%s\",\"field\":null}}\n", head->flaw);
    http_request_reply(request, status, "application/json", body, strlen(body));
    return true;
}

void request_hang_up(struct http_request *request)
{
    /*
     * A client that has closed only its own half may still be reading a finished reply. A tunnel
     * finds the end by itself, after the bytes that came before it.
     */
    if (!request->finished && !request->tunnel) {
        request_break_off(request);
    }
}

void request_detach(struct http_request *request, bool completed)
{
    request->mhd = NULL;
    if (!completed || request->stream.chunk) {
        request_break_off(request);
    }
    release(request);
}

void request_home_close(struct request_home *home)
{
    for (GList *link = home->unfinished.head; link; link = link->next) {
        request_break_off(link->data);
    }
    while (!g_queue_is_empty(&home->unfinished)) {
        struct http_request *request = g_queue_peek_head(&home->unfinished);
        leave_home(request);
        event_del(request->notice);
        on_notice(-1, 0, request);
    }
    farewell_trim(&home->farewells, 0);
}

/* The handler's side. */

const char *http_request_method(const struct http_request *request)
{
    return request->head.method;
}

const char *http_request_path(const struct http_request *request)
{
    return request->head.path;
}

const char *http_request_target(const struct http_request *request)
{
    return request->head.target;
}

const struct http_pair *http_request_headers(const struct http_request *request, size_t *count)
{
    *count = request->head.headers->len;
    return (const struct http_pair *)request->head.headers->data;
}

const struct http_pair *http_request_parameters(const struct http_request *request, size_t *count)
{
    *count = request->head.parameters->len;
    return (const struct http_pair *)request->head.parameters->data;
}

const char *http_request_parameter(const struct http_request *request, const char *name)
{
    return head_parameter(&request->head, name);
}

const char *http_request_header(const struct http_request *request, const char *name)
{
    return head_header(&request->head, name);
}

int64_t http_request_length(const struct http_request *request)
{
    return request->head.length;
}

void http_request_on_close(struct http_request *request, http_close_fn *hook, void *context)
{
    request->close_hook = hook;
    request->close_context = context;
    if (request->closed) {
        request_notify(request);
    }
}

bool http_request_is_closed(const struct http_request *request)
{
    return request->closed;
}

static void start_read(struct http_request *request, struct read read)
{
    g_assert(!request->read.callback && (!request->status || request->phase == PHASE_TUNNEL));
    request->read = read;
    /* A body that has filled one read is likely to fill the next. */
    request->read.bytes =
        g_string_sized_new((size_t)request->received >= read.size ? read.size : 0);
    if (request_read_is_over(request)) {
        request_notify(request);
    } else {
        resume(request);
    }
}

void http_request_read_all(struct http_request *request, size_t limit, http_read_fn *callback,
                           void *context)
{
    start_read(request, (struct read){callback, context, .size = limit, .whole = true});
}

void http_request_read(struct http_request *request, size_t size, http_read_fn *callback,
                       void *context)
{
    start_read(request, (struct read){callback, context, .size = size});
}

void http_request_read_some(struct http_request *request, size_t size, http_read_fn *callback,
                            void *context)
{
    start_read(request, (struct read){callback, context, .size = size, .eager = true});
}

void http_request_add_header(struct http_request *request, const char *name, const char *value)
{
    /* A line break in a value that came from a user would start a header of the user's choice. */
    struct http_pair header = {
        .name = g_string_chunk_insert(request->head.texts, name),
        .value = g_strdelimit(g_string_chunk_insert(request->head.texts, value), "\r\n", ' '),
    };
    g_array_append_val(request->reply_headers, header);
}

static void start_reply(struct http_request *request, unsigned status, const char *content_type)
{
    g_assert(!request->status && status >= MHD_HTTP_OK);
    request->status = status;
    if (content_type) {
        http_request_add_header(request, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    }
}

void http_request_reply(struct http_request *request, unsigned status, const char *content_type,
                        const void *data, size_t size)
{
    start_reply(request, status, content_type);
    request->reply_body = g_bytes_new(data, size);
    /* While libmicrohttpd waits for the client it makes no call in which to reply. */
    if (!request->closed && request->phase == PHASE_BODY) {
        exchange_leave_early(request);
    }
    finish(request);
}

void http_request_stream(struct http_request *request, unsigned status, const char *content_type,
                         int64_t length, http_pull_fn *pull, void *context)
{
    g_assert(!request->read.callback);
    start_reply(request, status, content_type);
    request->stream = (struct stream){pull, context, .pull_due = true, .length = length};
    request_notify(request);
    resume(request);
}

void http_request_upgrade(struct http_request *request, const char *protocol, http_pull_fn *pull,
                          void *context)
{
    g_assert(!request->read.callback && !request->status && request->head.length == 0);
    request->status = MHD_HTTP_SWITCHING_PROTOCOLS;
    request->phase = PHASE_TUNNEL;
    http_request_add_header(request, MHD_HTTP_HEADER_CONNECTION, "Upgrade");
    http_request_add_header(request, MHD_HTTP_HEADER_UPGRADE, protocol);
    GBytes *head = g_string_free_to_bytes(g_string_append(request_reply_head(request), "\r\n"));
    request->stream = (struct stream){pull, context, .pull_due = true,
                                      .length = HTTP_LENGTH_UNKNOWN, .chunk = head};
    if (request->closed) {
        request_notify(request);
    } else {
        request->tunnel = tunnel_new(request);
    }
}

void http_request_send(struct http_request *request, GBytes *chunk)
{
    struct stream *stream = &request->stream;
    g_assert(stream->pull && !stream->pull_due);
    size_t size = g_bytes_get_size(chunk);
    stream->pull_due = true;
    stream->accepted += (int64_t)size;
    if (stream->length != HTTP_LENGTH_UNKNOWN && stream->accepted > stream->length) {
        request_break_off(request);
    }
    if (size == 0 || request->closed || !request->mhd || request_is_head(request)) {
        request_notify(request);
        return;
    }
    stream->chunk = g_bytes_ref(chunk);
    stream->offset = 0;
    resume(request);
}

void http_request_end(struct http_request *request)
{
    g_assert(request->stream.pull);
    if (request->tunnel) {
        request_break_off(request);
    }
    finish(request);
}

void http_request_abort(struct http_request *request)
{
    /* The headers are the whole of a reply to HEAD, whatever the handler makes of its error. */
    if (!request->stream.pull || !request_is_head(request) || request->tunnel) {
        request_break_off(request);
    }
    finish(request);
}
