/*
 * libcurl pushes a reply at its caller, and this turns that into reads. The transfer moves only
 * while a caller waits for it, so a slow reader holds the server back and no buffer grows.
 */
#include "lib/http/client.h"

#include <curl/curl.h>
#include <errno.h>

#include "lib/base/clock.h"
#include "lib/base/units.h"

#define BUFFER_BYTES (128 * KIB)
#define CONNECT_TIMEOUT_MS (10 * SECOND_MS)
#define MAX_HEADER_BYTES (256 * KIB)
#define SLOWEST_BYTES_PER_MS 64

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
    bool running, is_paused;
    struct error failure; /* its kind is 0 while all is well */
    int64_t moved_ms;     /* when a byte last did */
    int64_t waited_ms, body_bytes, header_bytes;
    struct error refusal; /* by the guard, of every address since the last reply; or of kind 0 */
    bool has_socket;      /* one of those addresses passed */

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
    bool leads_on = client->call.redirects > 0 && status / 100 == 3 &&
                    *(http_client_header(client, "Location") ?: "");
    client->has_socket = false;
    client->refusal.kind = 0;
    if (status >= 200 && !leads_on) {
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
    client->header_bytes += (int64_t)length;
    if (client->header_bytes > MAX_HEADER_BYTES) {
        error_record(&client->failure, ERROR_TOO_LARGE, "the reply's headers are larger than %s",
                     units_format_size(MAX_HEADER_BYTES).text);
        return 0;
    }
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
    /* Left to itself, libcurl reads a hundred buffers in one go. */
    if (client->received->len >= BUFFER_BYTES) {
        client->is_paused = true;
        return CURL_WRITEFUNC_PAUSE;
    }
    g_byte_array_append(client->received, (const guint8 *)data, (guint)(size * count));
    client->body_bytes += (int64_t)(size * count);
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

/* The system's authorities are there twice: as a bundle, and as a folder that is read at need. */
static void set_trust(CURL *easy, const struct http_call *call)
{
    const char *ca = call->egress ? call->egress->ca : call->ca;
    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    if (ca) {
        struct curl_blob blob = {(void *)ca, strlen(ca), CURL_BLOB_COPY};
        curl_easy_setopt(easy, CURLOPT_CAINFO_BLOB, &blob);
    }
    if (ca || call->egress) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    }
    if (ca && !call->egress) {
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
}

/* As libcurl itself reads the URL that it is at, for curl_free(). */
static char *present_host(CURL *easy)
{
    const char *text = NULL;
    char *host = NULL;
    CURLU *url = curl_url();
    curl_easy_getinfo(easy, CURLINFO_EFFECTIVE_URL, &text);
    if (curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK) {
        curl_url_get(url, CURLUPART_HOST, &host, 0);
    }
    curl_url_cleanup(url);
    return host;
}

/* This sees the very address that is connected to, whatever DNS answered before or will after. */
static curl_socket_t on_socket(void *context, curlsocktype purpose, struct curl_sockaddr *peer)
{
    (void)purpose;
    struct http_client *client = context;
    struct destination to;
    char *host = present_host(client->easy);
    bool passes =
        destination_from_socket(&peer->addr, &to) &&
        guard_check(client->call.egress->guard, host, &to.address, to.port, &client->refusal);
    curl_free(host);
    client->has_socket |= passes;
    return passes ? socket(peer->family, peer->socktype | SOCK_CLOEXEC, peer->protocol)
                  : CURL_SOCKET_BAD;
}

static void set_egress(struct http_client *client)
{
    CURL *easy = client->easy;
    /* As a browser does for a space or an accent. */
    g_autofree char *url = g_uri_escape_string(client->call.url, "%:/?#[]@!$&'()*+,;=", false);
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "mayfly");
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, on_socket);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, client);
    client->call.silence_ms = client->call.egress->patience_ms;
}

static void set_redirects(CURL *easy, const struct http_call *call)
{
    bool is_plain = g_ascii_strncasecmp(call->url, "http:", strlen("http:")) == 0;
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(easy, CURLOPT_MAXREDIRS, call->redirects);
    curl_easy_setopt(easy, CURLOPT_REDIR_PROTOCOLS_STR, is_plain ? "http,https" : "https");
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 0L);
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
    if (call->egress) {
        set_egress(client);
    }
    if (call->redirects > 0) {
        set_redirects(easy, call);
    }
}

static void end_transfer(struct http_client *client)
{
    curl_multi_remove_handle(client->multi, client->easy);
    curl_slist_free_all(g_steal_pointer(&client->call_headers));
    client->running = client->is_paused = false;
}

/* Keeps an earlier failure, such as the source's, which is then the cause of this one. */
static void fail(struct http_client *client, enum error_kind kind, const char *message)
{
    if (client->failure.kind == 0) {
        error_record(&client->failure, kind, "%s", message);
    }
    end_transfer(client);
}

static void fail_with(struct http_client *client, CURLcode result)
{
    const char *detail = client->detail[0] ? client->detail : curl_easy_strerror(result);
    bool is_bad_url = result == CURLE_URL_MALFORMAT || result == CURLE_UNSUPPORTED_PROTOCOL;
    long redirects = 0;
    curl_easy_getinfo(client->easy, CURLINFO_REDIRECT_COUNT, &redirects);
    if (client->refusal.kind != 0 && !client->has_socket) {
        fail(client, ERROR_FORBIDDEN, client->refusal.message);
    } else if (is_bad_url && redirects > 0) {
        fail(client, ERROR_INVALID, "it redirects to a URL that is not https, or is malformed");
    } else if (is_bad_url || result == CURLE_TOO_MANY_REDIRECTS) {
        fail(client, ERROR_INVALID, client->call.egress ? curl_easy_strerror(result) : detail);
    } else if (result == CURLE_PEER_FAILED_VERIFICATION) {
        fail(client, ERROR_UNAUTHORIZED, detail);
    } else {
        fail(client, ERROR_UNAVAILABLE, detail);
    }
}

static void perform(struct http_client *client)
{
    const struct http_egress *egress = client->call.egress;
    if (egress && clock_boot_ms() >= *egress->until_ms) {
        fail(client, ERROR_SYSTEM, "it was called off");
        client->failure.errnum = ECANCELED;
        return;
    }
    if (egress && egress->due_ms && clock_boot_ms() >= *egress->due_ms) {
        fail(client, ERROR_INVALID, "the job's transfers took too long; raise limits.timeout");
        return;
    }
    if (client->is_paused) {
        client->is_paused = false;
        curl_easy_pause(client->easy, CURLPAUSE_CONT);
    }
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
        fail_with(client, end->data.result);
    }
}

static void await_socket(struct http_client *client)
{
    int64_t until_ms = client->call.until_ms;
    if (until_ms > 0 && clock_boot_ms() >= until_ms) {
        fail(client, ERROR_UNAVAILABLE, "the server took too long");
        return;
    }
    const atomic_bool *is_interrupted = client->call.is_interrupted;
    if (is_interrupted && *is_interrupted) {
        fail(client, ERROR_UNAVAILABLE, "interrupted");
        return;
    }
    const struct http_egress *egress = client->call.egress;
    int64_t earned_ms = (client->sent + client->body_bytes) / SLOWEST_BYTES_PER_MS;
    if (egress && client->waited_ms > egress->patience_ms + earned_ms) {
        g_autofree char *message = g_strdup_printf("the server was too slow for %s",
                                                   units_format_duration(egress->patience_ms).text);
        fail(client, ERROR_UNAVAILABLE, message);
        return;
    }
    int64_t left_ms = is_interrupted || until_ms || egress ? SECOND_MS / 2 : MINUTE_MS;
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
        int64_t since_ms = clock_boot_ms();
        perform(client);
        if (client->running && !goal(client)) {
            await_socket(client);
        }
        client->waited_ms += clock_boot_ms() - since_ms;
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
    client->sent = client->waited_ms = client->body_bytes = client->header_bytes = 0;
    client->refusal.kind = 0;
    client->has_socket = false;
    curl_easy_reset(client->easy);
    set_transport(client);
    set_trust(client->easy, call);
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

void http_client_lift_deadline(struct http_client *client)
{
    client->call.until_ms = 0;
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
