#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>

#include "lib/base/cleanup.h"
#include "lib/link/internal.h"

/* While a link has work, each end sends a sign of life, and gives up after so many beats without.
 */
#define BEAT_MS 2000
#define MOST_SILENT_BEATS 5

#define RECORD_BYTES 16384
#define READ_PER_TURN ((size_t)256 * 1024)

struct link_home {
    struct event_base *base;
    SSL_CTX *tls;
    const struct link_events *events;
    void *context;
};

struct link {
    struct link_home *home;
    char *secret;
    SSL *session;
    struct channel channel;
    struct event *readable, *writable;
    struct alarm *beat;
    int silent_beats;
    GHashTable *streams; /* by id */
    uint32_t last_id;
};

struct link_home *link_home_new(struct event_base *base, const struct link_events *events,
                                void *context)
{
    struct link_home *home = g_new(struct link_home, 1);
    *home = (struct link_home){base, link_tls_new(), events, context};
    return home;
}

void link_home_free(struct link_home *home)
{
    if (home) {
        SSL_CTX_free(home->tls);
        g_free(home);
    }
}

bool link_is_trusted(const struct link *link)
{
    return SSL_is_init_finished(link->session);
}

/* Frames leave once the running callbacks are done, so that those of one turn travel together. */
void link_send(struct link *link, enum frame_type type, uint32_t stream, const void *payload,
               size_t size)
{
    channel_send(&link->channel, type, stream, payload, size);
    event_active(link->writable, EV_WRITE, 0);
}

static void adopt(struct link *link, struct stream *stream, uint32_t id)
{
    stream->link = link;
    stream->id = id;
    g_hash_table_insert(link->streams, &stream->id, stream);
    if (!alarm_is_set(link->beat)) {
        link->silent_beats = 0;
        alarm_set(link->beat, BEAT_MS);
    }
}

void link_drop_stream(struct stream *stream)
{
    g_hash_table_remove(stream->link->streams, &stream->id);
    stream->link = NULL;
    stream_let_go(stream);
}

void link_carry(struct link *link, struct stream *stream)
{
    do {
        link->last_id += TASK_STREAMS;
    } while (g_hash_table_contains(link->streams, &link->last_id));
    adopt(link, stream, link->last_id);
    link_send(link, FRAME_EXEC, stream->id, NULL, 0);

    CLEANUP(channel_clear)
    struct channel early = {-1, FRAME_PAYLOAD_MAX, .received = stream->early.unsent};
    stream->early.unsent = (struct buffer){0};
    for (struct frame frame; channel_next(&early, &frame, &(struct error){0}) && frame.type;) {
        link_send(link, frame.type, stream->id + frame.stream, frame.payload, frame.size);
    }
    if (stream->is_closed) {
        link_drop_stream(stream);
    }
}

static void hang_up(struct link *link, const char *cause)
{
    struct error why;
    error_record(&why, ERROR_UNAVAILABLE, "lost the link to the %s: %s",
                 link->home->events->opened ? "dispatcher" : "sandbox's worker", cause);
    why.errnum = ENOLINK;
    g_autoptr(GList) streams = g_hash_table_get_values(link->streams);
    for (const GList *at = streams; at; at = at->next) {
        stream_hang_up(at->data, &why);
        link_drop_stream(at->data);
    }
}

static void break_off(struct link *link, const char *cause)
{
    hang_up(link, cause);
    link->home->events->broken(link->home->context, link);
}

/* After a call of OpenSSL that did not succeed: the cause, or NULL if it only has to wait. */
static const char *failure_of(struct link *link, int result)
{
    int kind = SSL_get_error(link->session, result);
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    if (kind == SSL_ERROR_WANT_WRITE) {
        event_add(link->writable, NULL);
    }
    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE) {
        return NULL;
    }
    if (kind == SSL_ERROR_SYSCALL && errno != 0) {
        return g_strerror(errno);
    }
    return link_is_trusted(link) || !code ? "it has hung up" : "it does not share the secret";
}

static const char *flush(struct link *link)
{
    struct buffer *unsent = &link->channel.unsent;
    ERR_clear_error();
    int result = SSL_do_handshake(link->session);
    while (result > 0 && buffer_size(unsent) > 0) {
        size_t count = 0;
        result = SSL_write_ex(link->session, buffer_bytes(unsent), buffer_size(unsent), &count);
        buffer_consume(unsent, count);
    }
    if (result <= 0) {
        return failure_of(link, result);
    }
    BIO *gathered = SSL_get_wbio(link->session);
    if (BIO_flush(gathered) <= 0) {
        if (!BIO_should_retry(gathered)) {
            return g_strerror(errno);
        }
        event_add(link->writable, NULL);
    }
    return NULL;
}

static void on_writable(evutil_socket_t fd, short what, void *link)
{
    (void)fd, (void)what;
    const char *cause = flush(link);
    if (cause) {
        break_off(link, cause);
    }
}

static bool obey(struct link *link, const struct frame *frame)
{
    const struct link_home *home = link->home;
    uint32_t id = frame->stream - frame->stream % TASK_STREAMS;
    struct stream *stream = g_hash_table_lookup(link->streams, &id);
    if (frame->type != FRAME_EXEC) {
        /* Without a stream, it was on its way when this end closed. */
        return frame->type == FRAME_PROGRESS || !stream || stream_receive(stream, frame);
    }
    if (stream || !home->events->opened) {
        return false;
    }
    stream = stream_new(home->base);
    adopt(link, stream, id);
    home->events->opened(home->context, stream);
    return true;
}

static const char *obey_all(struct link *link)
{
    struct frame frame;
    while (channel_next(&link->channel, &frame, &(struct error){0})) {
        if (frame.type == 0) {
            return NULL;
        }
        if (!obey(link, &frame)) {
            break;
        }
    }
    return "it sent a frame that makes no sense";
}

static const char *fill(struct link *link)
{
    struct buffer *received = &link->channel.received;
    ERR_clear_error();
    /* What OpenSSL has read ahead wakes no loop, so it has to be taken now. */
    for (size_t total = 0; total < READ_PER_TURN || SSL_has_pending(link->session);) {
        size_t count = 0;
        if (!SSL_read_ex(link->session, buffer_reserve(received, RECORD_BYTES), RECORD_BYTES,
                         &count)) {
            return failure_of(link, 0);
        }
        buffer_commit(received, count);
        total += count;
        link->silent_beats = 0;
    }
    return NULL;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct link *link = context;
    bool was_trusted = link_is_trusted(link);
    const char *cause = fill(link);
    cause = obey_all(link) ?: cause ?: was_trusted ? NULL : flush(link);
    if (cause) {
        break_off(link, cause);
    }
}

static void on_beat(void *context)
{
    struct link *link = context;
    if (g_hash_table_size(link->streams) == 0 && link_is_trusted(link)) {
        return;
    }
    if (++link->silent_beats > MOST_SILENT_BEATS) {
        break_off(link, "it has gone silent");
        return;
    }
    link_send(link, FRAME_PROGRESS, 0, NULL, 0);
    alarm_set(link->beat, BEAT_MS);
}

static struct link *link_new(struct link_home *home, int fd, const char *secret, bool dials)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){60}, sizeof(int));
    struct link *link = g_new(struct link, 1);
    *link = (struct link){
        .home = home,
        .secret = g_strdup(secret),
        .channel = {.fd = fd, .payload_max = FRAME_PAYLOAD_MAX},
        .readable = event_new(home->base, fd, EV_READ | EV_PERSIST, on_readable, link),
        .writable = event_new(home->base, fd, EV_WRITE, on_writable, link),
        .beat = alarm_new(home->base, on_beat, link),
        .streams = g_hash_table_new(g_int_hash, g_int_equal),
    };
    link->session = link_tls_start(home->tls, fd, link->secret, dials);
    event_add(link->readable, NULL);
    alarm_set(link->beat, BEAT_MS);
    return link;
}

struct link *link_dial(struct link_home *home, const char *address, const char *secret,
                       struct error *err)
{
    struct sockaddr_storage place;
    int size = sizeof place;
    if (evutil_parse_sockaddr_port(address, (struct sockaddr *)&place, &size) < 0) {
        error_record(err, ERROR_UNAVAILABLE, "the sandbox's worker has no usable address");
        return NULL;
    }
    AUTO_CLOSE int fd = socket(place.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 ||
        (connect(fd, (struct sockaddr *)&place, (socklen_t)size) < 0 && errno != EINPROGRESS)) {
        error_record(err, ERROR_UNAVAILABLE, "reach the sandbox's worker: %s", g_strerror(errno));
        return NULL;
    }
    return link_new(home, fd_steal(&fd), secret, true);
}

struct link *link_accept(struct link_home *home, int fd, const char *secret)
{
    return link_new(home, fd, secret, false);
}

void link_free(struct link *link)
{
    if (!link) {
        return;
    }
    flush(link);
    hang_up(link, "this end is stopping");
    event_free(link->readable);
    event_free(link->writable);
    alarm_free(link->beat);
    SSL_free(link->session);
    channel_clear(&link->channel);
    g_hash_table_unref(link->streams);
    g_free(link->secret);
    g_free(link);
}
