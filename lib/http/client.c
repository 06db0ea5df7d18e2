/*
 * libcurl pushes a reply at its caller, and this turns that into reads. The transfer moves only
 * while a caller waits for it, so a slow reader holds the server back and no buffer grows.
 */
#include "lib/http/client.h"

#include <curl/curl.h>

#include "lib/base/clock.h"
#include "lib/base/units.h"

#define BUFFER_BYTES (128 * KIB)
#define CONNECT_TIMEOUT_MS (10 * SECOND_MS)

enum stage {
    STAGE_SENDING,   /* the reply's headers are not all in */
    STAGE_RECEIVING, /* they are, and the call's body is no longer ours to read */
};

struct http_client {
    CURLM *multi; /* holds the connections */
    CURL *easy;
    char detail[CURL_ERROR_SIZE];

    struct http_call call;
    struct curl_slist *call_headers;
    int64_t sent;

    enum stage stage;
    bool running;
    struct error failure; /* its kind is 0 while all is well */
    int64_t moved_ms;     /* when a byte last did */

    unsigned status;
    GHashTable *headers; /* by their names in lower case */
    GByteArray *received;
    size_t consumed; /* of `received` */
};

struct http_client *http_client_new(void)
{
    struct http_client *client = g_new0(struct http_client, 1);
    /* First, since it sets the library up. */
    client->easy = curl_easy_init();
    client->multi = curl_multi_init();
    if (!client->easy || !client->multi) {
        g_error("libcurl cannot start");
    }
    client->headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    client->received = g_byte_array_new();
    return client;
}

void http_client_free(struct http_client *client)
{
    if (!client) {
        return;
    }
    http_client_stop(client);
    curl_easy_cleanup(client->easy);
    curl_multi_cleanup(client->multi);
    g_hash_table_unref(client->headers);
    g_byte_array_unref(client->received);
    g_free(client);
}

static size_t on_send(char *buffer, size_t size, size_t count, void *context)
{
    struct http_client *client = context;
    const struct http_call *call = &client->call;
    if (client->stage != STAGE_SENDING) {
        return CURL_READFUNC_PAUSE;
    }
    size_t room = size * count;
    if (call->body_size >= 0) {
        room = MIN(room, (size_t)(call->body_size - client->sent));
    }
    if (room == 0) {
        return 0;
    }
    size_t got = room;
    if (!call->source) {
        memcpy(buffer, (const char *)call->body + client->sent, room);
    } else if (!call->source(call->context, buffer, room, &got, &client->failure)) {
        return CURL_READFUNC_ABORT;
    } else if (got == 0 && call->body_size >= 0) {
        error_record(&client->failure, ERROR_INVALID, "the body ended short of its stated size");
        return CURL_READFUNC_ABORT;
    }
    client->sent += (int64_t)got;
    client->moved_ms = clock_boot_ms();
    return got;
}

/* libcurl starts over when a connection that it kept turns out to be dead. */
static int on_rewind(void *context, curl_off_t offset, int origin)
{
    struct http_client *client = context;
    if (origin != SEEK_SET || (client->call.source && offset != client->sent)) {
        return CURL_SEEKFUNC_FAIL;
    }
    client->sent = offset;
    return CURL_SEEKFUNC_OK;
}

static void end_headers(struct http_client *client)
{
    long status = 0;
    curl_easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status >= 200) {
        client->status = (unsigned)status;
        client->stage = STAGE_RECEIVING;
    } else {
        g_hash_table_remove_all(client->headers);
    }
}

static size_t on_header(char *line, size_t size, size_t count, void *context)
{
    struct http_client *client = context;
    size_t length = size * count;
    client->moved_ms = clock_boot_ms();
    if (client->stage != STAGE_SENDING) {
        return length;
    }
    const char *colon = memchr(line, ':', length);
    if (colon) {
        char *value = g_strndup(colon + 1, (size_t)(line + length - colon - 1));
        g_hash_table_insert(client->headers, g_ascii_strdown(line, colon - line),
                            g_strstrip(value));
    } else if (line[0] == '\r' || line[0] == '\n') {
        end_headers(client);
    }
    return length;
}

static size_t on_receive(char *data, size_t size, size_t count, void *context)
{
    struct http_client *client = context;
    g_byte_array_append(client->received, (const guint8 *)data, (guint)(size * count));
    client->moved_ms = clock_boot_ms();
    return size * count;
}

static void set_transport(struct http_client *client)
{
    CURL *easy = client->easy;
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    /* HTTP/2 would buffer a whole window for a reader that is not reading. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)BUFFER_BYTES);
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)BUFFER_BYTES);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, client->detail);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_send);
    curl_easy_setopt(easy, CURLOPT_READDATA, client);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, on_rewind);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, client);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, client);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, client);
}

static void set_trust(CURL *easy, const char *ca)
{
    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    if (ca) {
        struct curl_blob blob = {(void *)ca, strlen(ca), CURL_BLOB_COPY};
        curl_easy_setopt(easy, CURLOPT_CAINFO_BLOB, &blob);
        curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
}

static void set_call(struct http_client *client, const struct http_call *call)
{
    g_assert(call->source || call->body_size == 0 || (call->body && call->body_size > 0));
    CURL *easy = client->easy;
    client->call = *call;
    /* Waiting for a "100 Continue" costs a round trip. A caller's own Expect still counts. */
    for (const char *const *header = call->headers; header && *header; header++) {
        client->call_headers = curl_slist_append(client->call_headers, *header);
    }
    client->call_headers = curl_slist_append(client->call_headers, "Expect:");
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, client->call_headers);
    curl_easy_setopt(easy, CURLOPT_URL, call->url);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, call->method);
    if (g_str_equal(call->method, "HEAD")) {
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    } else if (call->source || call->body || g_str_equal(call->method, "PUT") ||
               g_str_equal(call->method, "POST")) {
        curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)call->body_size);
    }
}

static void end_transfer(struct http_client *client)
{
    curl_multi_remove_handle(client->multi, client->easy);
    curl_slist_free_all(g_steal_pointer(&client->call_headers));
    client->running = false;
}

/* Keeps an earlier failure, such as the source's, which is then the cause of this one. */
static void fail(struct http_client *client, enum error_kind kind, const char *message)
{
    if (client->failure.kind == 0) {
        error_record(&client->failure, kind, "%s", message);
    }
    end_transfer(client);
}

static enum error_kind kind_of(CURLcode result)
{
    if (result == CURLE_URL_MALFORMAT || result == CURLE_UNSUPPORTED_PROTOCOL) {
        return ERROR_INVALID;
    }
    return result == CURLE_PEER_FAILED_VERIFICATION ? ERROR_UNAUTHORIZED : ERROR_UNAVAILABLE;
}

static void perform(struct http_client *client)
{
    int count;
    CURLMcode code = curl_multi_perform(client->multi, &count);
    if (code != CURLM_OK) {
        fail(client, ERROR_SYSTEM, curl_multi_strerror(code));
        return;
    }
    const CURLMsg *end = curl_multi_info_read(client->multi, &count);
    if (end && end->data.result == CURLE_OK) {
        end_transfer(client);
    } else if (end) {
        CURLcode result = end->data.result;
        fail(client, kind_of(result),
             client->detail[0] ? client->detail : curl_easy_strerror(result));
    }
}

static void await_socket(struct http_client *client)
{
    const atomic_bool *is_interrupted = client->call.is_interrupted;
    if (is_interrupted && *is_interrupted) {
        fail(client, ERROR_UNAVAILABLE, "interrupted");
        return;
    }
    int64_t left_ms = is_interrupted ? SECOND_MS / 2 : MINUTE_MS;
    if (client->call.silence_ms > 0) {
        left_ms = MIN(left_ms, client->moved_ms + client->call.silence_ms - clock_boot_ms());
    }
    if (left_ms > 0) {
        curl_multi_poll(client->multi, NULL, 0, (int)left_ms, NULL);
        return;
    }
    g_autofree char *message = g_strdup_printf("the server was silent for %s",
                                               units_format_duration(client->call.silence_ms).text);
    fail(client, ERROR_UNAVAILABLE, message);
}

static bool has_headers(const struct http_client *client)
{
    return client->stage == STAGE_RECEIVING;
}

static bool has_bytes(const struct http_client *client)
{
    return client->consumed < client->received->len;
}

/* Moves the transfer on until `goal` holds or the transfer is over. */
static void advance(struct http_client *client, bool (*goal)(const struct http_client *))
{
    /* The time that the caller spent elsewhere is not the server's silence. */
    client->moved_ms = clock_boot_ms();
    while (client->running && !goal(client)) {
        perform(client);
        if (client->running && !goal(client)) {
            await_socket(client);
        }
    }
}

static void discard_received(struct http_client *client)
{
    g_byte_array_set_size(client->received, 0);
    client->consumed = 0;
}

void http_client_stop(struct http_client *client)
{
    if (client->running) {
        fail(client, ERROR_UNAVAILABLE, "the call was stopped");
    }
    discard_received(client);
}

bool http_client_start(struct http_client *client, const struct http_call *call, struct error *err)
{
    http_client_stop(client);
    g_hash_table_remove_all(client->headers);
    client->failure.kind = 0;
    client->stage = STAGE_SENDING;
    client->status = 0;
    client->sent = 0;
    curl_easy_reset(client->easy);
    set_transport(client);
    set_trust(client->easy, call->ca);
    set_call(client, call);
    client->running = curl_multi_add_handle(client->multi, client->easy) == CURLM_OK;
    advance(client, has_headers);
    if (!has_headers(client)) {
        fail(client, ERROR_UNAVAILABLE, "the server sent no reply");
        *err = client->failure;
        return false;
    }
    return true;
}

unsigned http_client_status(const struct http_client *client)
{
    return client->status;
}

const char *http_client_header(const struct http_client *client, const char *name)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    return g_hash_table_lookup(client->headers, lower);
}

/* Leaves nothing to consume only at the body's proper end. */
static bool await_bytes(struct http_client *client, struct error *err)
{
    if (!has_bytes(client)) {
        discard_received(client);
        advance(client, has_bytes);
    }
    if (!has_bytes(client) && client->failure.kind != 0) {
        *err = client->failure;
        return false;
    }
    return true;
}

bool http_client_read(struct http_client *client, void *buffer, size_t size, size_t *got,
                      struct error *err)
{
    *got = 0;
    if (!await_bytes(client, err)) {
        return false;
    }
    if (has_bytes(client)) {
        *got = MIN(size, client->received->len - client->consumed);
        memcpy(buffer, client->received->data + client->consumed, *got);
        client->consumed += *got;
    }
    return true;
}

GBytes *http_client_read_all(struct http_client *client, size_t limit, struct error *err)
{
    g_autoptr(GString) body = g_string_new("");
    while (await_bytes(client, err)) {
        size_t size = client->received->len - client->consumed;
        if (size == 0) {
            return g_string_free_to_bytes(g_steal_pointer(&body));
        }
        if (size > limit - body->len) {
            http_client_stop(client);
            error_record(err, ERROR_TOO_LARGE, "the reply is larger than %s",
                         units_format_size((int64_t)limit).text);
            return NULL;
        }
        g_string_append_len(body, (char *)client->received->data + client->consumed, (gssize)size);
        client->consumed += size;
    }
    return NULL;
}
