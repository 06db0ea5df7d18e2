#include "lib/blob/s3_call.h"

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/metrics/metrics.h"

#define MAX_ATTEMPTS 4
#define FIRST_BACKOFF_MS 100
#define SILENCE_MS (30 * SECOND_MS)
#define MAX_IDLE_CLIENTS 32
#define LARGEST_DOCUMENT MIB

/* Failures that pass, though their status does not say so. A new upload cures NoSuchUpload. */
static const char *const passing_codes[] = {
    "InternalError", "SlowDown",       "ServiceUnavailable", "OperationAborted",
    "NoSuchUpload",  "RequestTimeout", "IncompleteBody",     NULL,
};

/* MinIO and AWS give a 403 for most faults of a key, and a 400 for these. */
static const char *const token_codes[] = {
    "ExpiredToken", "InvalidToken", "InvalidTokenId", "TokenRefreshRequired", NULL,
};

struct search {
    const char *element;
    char *text;
};

static void on_text(GMarkupParseContext *parser, const char *text, gsize length, void *context,
                    GError **error)
{
    (void)error;
    struct search *search = context;
    if (!search->text && g_str_equal(g_markup_parse_context_get_element(parser), search->element)) {
        search->text = g_strndup(text, length);
    }
}

char *s3_reply_text(const struct s3_reply *reply, const char *element)
{
    static const GMarkupParser callbacks = {.text = on_text};
    struct search search = {.element = element};
    if (reply->document) {
        size_t size;
        const char *xml = g_bytes_get_data(reply->document, &size);
        g_autoptr(GMarkupParseContext) parser =
            g_markup_parse_context_new(&callbacks, 0, &search, NULL);
        g_markup_parse_context_parse(parser, xml, (gssize)size, NULL);
    }
    return search.text;
}

bool s3_reply_is(const struct s3_reply *reply, const char *code)
{
    return g_strcmp0(reply->code, code) == 0;
}

void s3_reply_clear(struct s3_reply *reply)
{
    if (reply->client && g_async_queue_length(reply->s3->idle_clients) < MAX_IDLE_CLIENTS) {
        http_client_stop(reply->client);
        /* At the front, since the connection used last is the likeliest to be alive. */
        g_async_queue_push_front(reply->s3->idle_clients, g_steal_pointer(&reply->client));
    }
    http_client_free(reply->client);
    g_bytes_unref(reply->document);
    g_free(reply->code);
    *reply = (struct s3_reply){0};
}

static bool explain_unreached(const struct s3 *s3, struct error *err)
{
    if (s3->egress) {
        return error_wrap(err, "reach %s", s3->origin);
    }
    if (err->kind != ERROR_UNAUTHORIZED) {
        return error_wrap(err, "reach S3 at %s (s3.endpoint)", s3->origin);
    }
    /* It is not the API's client who lacks authority. */
    err->kind = ERROR_SYSTEM;
    return error_wrap(err,
                      "the certificate of S3 at %s must be signed by s3.ca_file, and name that "
                      "host (s3.endpoint, s3.style)",
                      s3->origin);
}

static bool send_signed(const struct s3_call *call, struct digest payload, const struct s3_key *key,
                        struct http_client *client, struct error *err)
{
    const struct s3 *s3 = call->s3;
    g_autofree char *path = s3->host_style ? g_strconcat("/", call->key, NULL)
                                           : g_strjoin("/", "", s3->bucket, call->key, NULL);
    struct sigv4_request request = {
        .method = call->method,
        .host = s3->host,
        .path = path,
        .query = call->query,
        .headers = call->headers,
        .payload = payload,
        .wall_ms = clock_wall_ms(),
    };
    struct sigv4_credentials credentials = {key->access_key, key->secret_key, s3->region,
                                            key->session_token};
    g_auto(GStrv) headers = sigv4_sign(&request, &credentials);
    g_autofree char *target = sigv4_target(&request);
    g_autofree char *url = g_strconcat(s3->origin, target, NULL);
    struct http_call http = {
        .is_interrupted = &s3->base.is_interrupted,
        .method = call->method,
        .url = url,
        .headers = (const char *const *)headers,
        .body = call->body,
        .body_size = (int64_t)call->body_size,
        .silence_ms = SILENCE_MS,
        .ca = s3->ca,
        .egress = call->egress ?: s3->egress,
    };
    return http_client_start(client, &http, err) || explain_unreached(s3, err);
}

static enum error_kind kind_of(const struct s3_reply *reply)
{
    if (s3_reply_is(reply, "NoSuchKey")) {
        return ERROR_NOT_FOUND;
    }
    bool passing = (reply->status >= 500 && reply->status != 501) || reply->status == 429 ||
                   (reply->code && g_strv_contains(passing_codes, reply->code));
    return passing ? ERROR_UNAVAILABLE : ERROR_SYSTEM;
}

static bool explain(const struct s3_reply *reply, struct error *err)
{
    /* It may quote the request's credentials, which a project's jobs must not see. */
    g_autofree char *message = reply->s3->egress ? NULL : s3_reply_text(reply, "Message");
    return error_set(err, kind_of(reply), "S3 at %s answered %u %s%s%s", reply->s3->origin,
                     reply->status, reply->code ? reply->code : "without a cause",
                     message ? ": " : "", message ? message : "");
}

static bool attempt(const struct s3_call *call, struct digest payload, const struct s3_key *key,
                    struct s3_reply *reply, struct error *err)
{
    s3_reply_clear(reply);
    reply->s3 = call->s3;
    reply->client = g_async_queue_try_pop(call->s3->idle_clients) ?: http_client_new();
    if (!send_signed(call, payload, key, reply->client, err)) {
        return false;
    }
    reply->status = http_client_status(reply->client);
    bool succeeded = reply->status / 100 == 2;
    if (succeeded && call->key && g_str_equal(call->method, "GET")) {
        return true;
    }
    reply->document = http_client_read_all(reply->client, LARGEST_DOCUMENT, err);
    if (!reply->document) {
        err->kind =
            err->errnum == ECANCELED || err->kind == ERROR_INVALID ? err->kind : ERROR_UNAVAILABLE;
        return error_wrap(err, "read S3's answer");
    }
    /* Completing an upload can fail after its 200 has been sent. */
    reply->code = s3_reply_text(reply, "Code");
    return (succeeded && !reply->code) || explain(reply, err);
}

bool s3_should_retry(int failures, const struct error *err)
{
    if (err->kind != ERROR_UNAVAILABLE || failures >= MAX_ATTEMPTS) {
        return false;
    }
    /* At random, so that a fleet which failed together does not return together. */
    int longest_ms = FIRST_BACKOFF_MS << (failures - 1);
    g_usleep((gulong)g_random_int_range(longest_ms / 2, longest_ms) * 1000);
    return true;
}

static bool refuses_key(const struct s3_reply *reply)
{
    return reply->status == 403 || (reply->code && g_strv_contains(token_codes, reply->code));
}

bool s3_call(const struct s3_call *call, struct s3_reply *reply, struct error *err)
{
    struct digest payload = digest_of(call->body, call->body_size);
    CLEANUP(s3_key_clear) struct s3_key key = {0};
    for (int failures = 1;; failures++) {
        s3_keys_get(call->s3->keys, &key);
        int64_t since_us = clock_boot_us();
        bool has_succeeded = attempt(call, payload, &key, reply, err);
        /* A project's own bucket says nothing of the fleet's. */
        if (!call->s3->egress) {
            metrics_add_call("s3", since_us, !has_succeeded && reply->status != 404);
        }
        if (has_succeeded) {
            return true;
        }
        bool may_pass = refuses_key(reply) && !call->s3->egress
                            ? s3_keys_replace(call->s3->keys, &key, err) && failures < MAX_ATTEMPTS
                            : s3_should_retry(failures, err);
        if (!may_pass) {
            return false;
        }
    }
}
