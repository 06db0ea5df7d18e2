#include "dispatcher/e2b/rpc.h"

#include <errno.h>

#include "lib/base/cleanup.h"
#include "lib/http/envelope.h"

#define TIMEOUT_HEADER "Connect-Timeout-Ms"

static bool has_type(const struct call *call, const char *type)
{
    return g_str_has_prefix(http_request_header(call->request, "Content-Type") ?: "", type);
}

int64_t rpc_header_number(const struct call *call, const char *name, int64_t max, int64_t fallback)
{
    g_ascii_string_to_signed(http_request_header(call->request, name) ?: "", 10, 1, max, &fallback,
                             NULL);
    return fallback;
}

int64_t rpc_timeout_ms(const struct call *call)
{
    return rpc_header_number(call, TIMEOUT_HEADER, INT64_C(9999999999), 0);
}

/* Requests. */

static struct cursor cursor_of(GBytes *bytes)
{
    return (struct cursor){g_bytes_get_data(bytes, NULL), .left = g_bytes_get_size(bytes)};
}

static json_t *parse_message(struct cursor in, struct error *err)
{
    json_auto_t *message = document_from_json(in.left ? (const char *)in.next : "", in.left, err);
    bool is_good =
        message && (json_is_object(message) || field_mismatch(message, "an object", err));
    return is_good ? json_incref(message) : NULL;
}

static void on_message(struct http_request *request, GBytes *body, const struct error *failure,
                       void *context)
{
    (void)request;
    struct call *call = context;
    struct error err;
    json_auto_t *message = failure ? NULL : parse_message(cursor_of(body), &err);
    if (message) {
        call->body_step(call, message);
    } else {
        call_fail(call, failure ?: &err);
    }
}

static void on_head(struct http_request *request, GBytes *head, const struct error *failure,
                    void *context)
{
    struct call *call = context;
    struct cursor in = failure ? (struct cursor){0} : cursor_of(head);
    struct error err;
    size_t size = 0;
    if (!failure && envelope_read_head(&in, NULL, &size, &err) &&
        call_reserve(call, (int64_t)size * CALL_MEMORY_PER_BODY_BYTE, &err)) {
        http_request_read(request, size, on_message, call);
    } else {
        call_fail(call, failure ?: &err);
    }
}

static void on_head_or_end(struct http_request *request, GBytes *head, const struct error *failure,
                           void *context)
{
    struct call *call = context;
    if (!failure && g_bytes_get_size(head) == 0) {
        call->body_step(call, NULL);
    } else {
        on_head(request, head, failure, call);
    }
}

static void read_message(struct call *call, call_body_step *step, http_read_fn *take_head)
{
    call->body_step = step;
    call_reserve_only(call, 0);
    if (http_request_header(call->request, TIMEOUT_HEADER) && rpc_timeout_ms(call) == 0) {
        call_fail(call, &(struct error){ERROR_INVALID,
                                        .message = TIMEOUT_HEADER
                                        ": must be a positive number of up to ten digits"});
    } else if (has_type(call, RPC_STREAM_TYPE)) {
        http_request_read(call->request, ENVELOPE_HEAD_BYTES, take_head, call);
    } else if (take_head == on_head && has_type(call, "application/json")) {
        call_read_body(call, ENVELOPE_MAX_BYTES, on_message);
    } else {
        call_refuse(call, 415, NULL,
                    &(struct error){ERROR_INVALID, .message =
                                                       "send application/json, or " RPC_STREAM_TYPE
                                                       " to a stream"});
    }
}

void rpc_read(struct call *call, call_body_step *step)
{
    read_message(call, step, on_head);
}

void rpc_read_next(struct call *call, call_body_step *step)
{
    read_message(call, step, on_head_or_end);
}

/* Answers. */

static json_t *describe_error(const struct error *err)
{
    static const char *const codes[] = {
        [ERROR_INVALID] = "invalid_argument",
        [ERROR_TOO_LARGE] = "invalid_argument",
        [ERROR_UNAUTHORIZED] = "unauthenticated",
        [ERROR_FORBIDDEN] = "permission_denied",
        [ERROR_OVER_QUOTA] = "resource_exhausted",
        [ERROR_NOT_FOUND] = "not_found",
        [ERROR_CONFLICT] = "failed_precondition",
        [ERROR_UNAVAILABLE] = "unavailable",
        [ERROR_SYSTEM] = "internal",
    };
    const char *code = err->errnum == EEXIST  ? "already_exists"
                       : err->errnum == ETIME ? "deadline_exceeded"
                                              : codes[err->kind];
    g_autofree char *message = g_utf8_make_valid(err->message, -1);
    return json_pack("{ss ss}", "code", code, "message", message);
}

void rpc_put_end(struct buffer *out, const struct error *err)
{
    envelope_put(out, ENVELOPE_END, json_pack("{so*}", "error", err ? describe_error(err) : NULL));
}

/* A stream's status is 200 whatever becomes of it. */
static void reply_in_envelopes(struct call *call, json_t *message, const struct error *err)
{
    CLEANUP(buffer_clear) struct buffer out = {0};
    if (message) {
        envelope_put(&out, ENVELOPE_MESSAGE, message);
    }
    rpc_put_end(&out, err);
    call->status = 200;
    call_reply_bytes(call, RPC_STREAM_TYPE, buffer_bytes(&out), buffer_size(&out));
}

void rpc_reply_to_stream(struct call *call, json_t *message)
{
    reply_in_envelopes(call, message, NULL);
}

void rpc_refuse(struct call *call, const struct error *err)
{
    if (has_type(call, RPC_STREAM_TYPE)) {
        reply_in_envelopes(call, NULL, err);
    } else {
        call_reply(call, describe_error(err));
    }
}
