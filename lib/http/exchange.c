#include "lib/http/exchange.h"

#include "lib/base/units.h"
#include "lib/http/farewell.h"
#include "lib/http/seal.h"

/* An unread body of up to this size is skipped, to keep the connection. */
#define SKIP_BYTES (64 * KIB)
#define BLOCK_BYTES (128 * KIB)

static void suspend(struct http_request *request)
{
    if (!request->suspended) {
        request->suspended = true;
        MHD_suspend_connection(request->mhd);
    }
}

static ssize_t on_block(void *context, uint64_t position, char *block, size_t room)
{
    struct http_request *request = context;
    struct stream *stream = &request->stream;
    if (request->closed) {
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    if (!stream->chunk && request->finished) {
        return (int64_t)position < stream->length ? MHD_CONTENT_READER_END_WITH_ERROR
                                                  : MHD_CONTENT_READER_END_OF_STREAM;
    }
    if (!stream->chunk) {
        suspend(request);
        return 0;
    }
    size_t size;
    const char *data = g_bytes_get_data(stream->chunk, &size);
    size_t count = MIN(room, size - stream->offset);
    memcpy(block, data + stream->offset, count);
    request_advance(request, count);
    return (ssize_t)count;
}

static struct MHD_Response *make_response(struct http_request *request)
{
    if (request->reply_body) {
        size_t size;
        const void *data = g_bytes_get_data(request->reply_body, &size);
        return MHD_create_response_from_buffer(size, (void *)data, MHD_RESPMEM_PERSISTENT);
    }
    int64_t length = request->stream.length;
    return MHD_create_response_from_callback(length < 0 ? MHD_SIZE_UNKNOWN : (uint64_t)length,
                                             BLOCK_BYTES, on_block, request, NULL);
}

static enum MHD_Result queue_reply(struct http_request *request)
{
    struct MHD_Response *response = make_response(request);
    if (!response) {
        return MHD_NO;
    }
    for (guint i = 0; i < request->reply_headers->len; i++) {
        struct http_pair header = g_array_index(request->reply_headers, struct http_pair, i);
        MHD_add_response_header(response, header.name, header.value);
    }
    if (request_is_head(request) && request->stream.length == HTTP_LENGTH_UNKNOWN) {
        /* Version 0.9.75 would follow these headers with a last chunk, which HEAD must not have. */
        MHD_set_response_options(response, MHD_RF_HTTP_1_0_COMPATIBLE_STRICT, MHD_RO_END);
    }
    enum MHD_Result result = MHD_queue_response(request->mhd, request->status, response);
    MHD_destroy_response(response);
    return result;
}

static void bid_farewell(struct http_request *request)
{
    size_t size;
    const char *body = g_bytes_get_data(request->reply_body, &size);
    GString *reply = request_reply_head(request);
    g_string_append_printf(reply, "Connection: close\r\nContent-Length: %zu\r\n\r\n", size);
    g_string_append_len(reply, body, request_is_head(request) ? 0 : (gssize)size);

    struct request_home *home = request->home;
    farewell_trim(&home->farewells, home->max_connections - 1);
    farewell_start(&home->farewells, home->base, request_socket(request),
                   seal_last_words(request->mhd, reply));
    request->closed = true;
}

static bool awaits_continue(const struct http_request *request)
{
    return request->phase == PHASE_HEADERS && request->head.length != 0 &&
           head_header(&request->head, "Expect");
}

static bool body_is_worth_skipping(const struct http_request *request)
{
    return request->phase == PHASE_REPLY ||
           (request->head.length != HTTP_LENGTH_UNKNOWN && !awaits_continue(request) &&
            request->head.length - request->received <= SKIP_BYTES);
}

bool exchange_leave_early(struct http_request *request)
{
    if (!request->reply_body || body_is_worth_skipping(request)) {
        return false;
    }
    bid_farewell(request);
    return true;
}

/* Takes what a read has room for, or skips it all after a reply. *size is what is left. */
static void take_body(struct http_request *request, const char *data, size_t *size)
{
    size_t count = request->status ? *size : MIN(*size, request_read_room(request));
    if (!request->status && count > 0) {
        g_string_append_len(request->read.bytes, data, (gssize)count);
    }
    request->received += (int64_t)count;
    *size -= count;
}

enum MHD_Result exchange_step(struct http_request *request, const char *data, size_t *size)
{
    if (request->closed) {
        return MHD_NO;
    }
    if (request->phase == PHASE_TUNNEL) {
        suspend(request);
        return MHD_YES;
    }
    if (request->phase == PHASE_BODY && *size == 0) {
        request->phase = PHASE_REPLY;
    }
    if (exchange_leave_early(request)) {
        return MHD_NO;
    }
    /* Not sooner, as libmicrohttpd closes the connection after a reply to its first call. */
    if (request->status && request->phase == PHASE_REPLY) {
        return queue_reply(request);
    }
    take_body(request, data, size);
    if (request_read_is_over(request)) {
        request_notify(request);
    }
    bool body_wanted = request->status || request_read_room(request) > 0;
    if (*size > 0 || request->phase == PHASE_REPLY || (awaits_continue(request) && !body_wanted)) {
        suspend(request);
    } else {
        request->phase = PHASE_BODY;
    }
    return MHD_YES;
}
