#include "lib/redis/redis.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/dns.h>
#include <hiredis/hiredis.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/redis/address.h"

#define SILENCE_MS 10000 /* with commands under way, before the connection counts as lost */
#define RECONNECT_MS 100
#define PING_MS 5000

struct command {
    GPtrArray *words;
    const struct redis_script *script; /* while it is sent by its digest */
    redis_done *done;
    void *context;
};

struct redis {
    struct event_base *base;
    struct evdns_base *dns;
    struct redis_address address;
    struct bufferevent *socket; /* NULL while there is no connection */
    redisReader *reader;
    GQueue waiting; /* commands that are not yet written */
    GQueue sent;
    bool open; /* signed in, so commands may be written */
    int64_t next_connect_ms;
    struct event *connect_timer, *silence_timer, *ping_timer;
    char *channel;
    redis_heard *heard;
    void *listener;
};

GPtrArray *redis_words(void)
{
    return g_ptr_array_new_full(16, (GDestroyNotify)g_bytes_unref);
}

static GBytes *word_from(const char *text)
{
    return g_bytes_new(text, strlen(text));
}

void redis_add_text(GPtrArray *words, const char *text)
{
    g_ptr_array_add(words, word_from(text ?: ""));
}

void redis_add_number(GPtrArray *words, int64_t number)
{
    char text[24];
    g_snprintf(text, sizeof text, "%" PRId64, number);
    redis_add_text(words, text);
}

void redis_add_bytes(GPtrArray *words, GBytes *bytes)
{
    g_ptr_array_add(words, bytes ? g_bytes_ref(bytes) : word_from(""));
}

static void arm(struct event *timer, int64_t ms)
{
    struct timeval interval = clock_interval(MAX(ms, 0));
    evtimer_add(timer, &interval);
}

static void write_command(struct redis *redis, struct command *command)
{
    guint count = command->words->len;
    g_autofree const char **words = g_new(const char *, count);
    g_autofree size_t *sizes = g_new(size_t, count);
    for (guint i = 0; i < count; i++) {
        words[i] = g_bytes_get_data(command->words->pdata[i], &sizes[i]) ?: "";
    }
    char *text;
    long long size = redisFormatCommandArgv(&text, (int)count, words, sizes);
    g_assert(size > 0);
    bufferevent_write(redis->socket, text, (size_t)size);
    redisFreeCommand(text);
    if (g_queue_is_empty(&redis->sent)) {
        arm(redis->silence_timer, SILENCE_MS);
    }
    g_queue_push_tail(&redis->sent, command);
}

static struct command *command_new(GPtrArray *words, redis_done *done, void *context)
{
    struct command command = {words, NULL, done, context};
    return g_memdup2(&command, sizeof command);
}

static void finish(struct command *command, const redisReply *reply, const struct error *err)
{
    command->done(command->context, (const struct redis_reply *)reply, err);
    g_ptr_array_unref(command->words);
    g_free(command);
}

static void connect_soon(struct redis *redis)
{
    if (!redis->socket && !evtimer_pending(redis->connect_timer, NULL)) {
        arm(redis->connect_timer, redis->next_connect_ms - clock_boot_ms());
    }
}

static void disconnect(struct redis *redis, const struct error *err)
{
    g_clear_pointer(&redis->socket, bufferevent_free);
    g_clear_pointer(&redis->reader, redisReaderFree);
    evtimer_del(redis->silence_timer);
    redis->open = false;
    redis->next_connect_ms = clock_boot_ms() + RECONNECT_MS;
    /* Taken aside, since the callbacks may send more. */
    GQueue failed[] = {redis->sent, redis->waiting};
    g_queue_init(&redis->sent);
    g_queue_init(&redis->waiting);
    for (size_t i = 0; i < G_N_ELEMENTS(failed); i++) {
        while (!g_queue_is_empty(&failed[i])) {
            finish(g_queue_pop_head(&failed[i]), NULL, err);
        }
    }
    if (redis->channel) {
        connect_soon(redis);
    }
}

static void lose(struct redis *redis, const char *cause)
{
    struct error err;
    error_record(&err, ERROR_UNAVAILABLE, "Redis at %s: %s", redis->address.name, cause);
    disconnect(redis, &err);
}

static void submit(struct redis *redis, struct command *command)
{
    if (redis->open) {
        write_command(redis, command);
    } else {
        g_queue_push_tail(&redis->waiting, command);
        connect_soon(redis);
    }
}

static void replace_word(GPtrArray *words, guint index, const char *text)
{
    g_bytes_unref(words->pdata[index]);
    words->pdata[index] = word_from(text);
}

static void handle_refusal(struct redis *redis, struct command *command, const char *text)
{
    if (command->script && g_str_has_prefix(text, "NOSCRIPT")) {
        replace_word(command->words, 0, "EVAL");
        replace_word(command->words, 1, command->script->source);
        command->script = NULL;
        write_command(redis, command);
        return;
    }
    /* Every other prefix, such as LOADING, OOM or READONLY, names a state that passes. */
    bool lasting = g_str_has_prefix(text, "ERR") || g_str_has_prefix(text, "WRONGTYPE");
    struct error err;
    error_record(&err, lasting ? ERROR_SYSTEM : ERROR_UNAVAILABLE, "Redis at %s: %s",
                 redis->address.name, text);
    finish(command, NULL, &err);
}

static void handle_reply(struct redis *redis, const redisReply *reply)
{
    const struct redis_reply *parts = (const struct redis_reply *)reply;
    if (redis->channel && g_str_equal(redis_text(redis_at(parts, 0)), "message")) {
        redis->heard(redis->listener, redis_text(redis_at(parts, 2)));
        return;
    }
    struct command *command = g_queue_pop_head(&redis->sent);
    if (!command || (reply->type == REDIS_REPLY_ERROR && !redis->open)) {
        if (command) {
            g_queue_push_head(&redis->sent, command);
        }
        lose(redis, reply->type == REDIS_REPLY_ERROR ? reply->str : "it answered out of turn");
    } else if (reply->type == REDIS_REPLY_ERROR) {
        handle_refusal(redis, command, reply->str);
    } else {
        finish(command, reply, NULL);
    }
}

static void on_readable(struct bufferevent *socket, void *context)
{
    struct redis *redis = context;
    struct evbuffer *input = bufferevent_get_input(socket);
    size_t size = evbuffer_get_length(input);
    redisReaderFeed(redis->reader, (const char *)evbuffer_pullup(input, -1), size);
    evbuffer_drain(input, size);
    while (redis->reader) {
        void *reply = NULL;
        if (redisReaderGetReply(redis->reader, &reply) != REDIS_OK) {
            lose(redis, "it does not speak Redis's protocol");
        }
        if (!reply) {
            break;
        }
        handle_reply(redis, reply);
        freeReplyObject(reply);
    }
    if (g_queue_is_empty(&redis->sent)) {
        evtimer_del(redis->silence_timer);
    } else {
        arm(redis->silence_timer, SILENCE_MS);
    }
}

static void on_socket_event(struct bufferevent *socket, short what, void *context)
{
    int dns_error = bufferevent_socket_get_dns_error(socket);
    if (what & BEV_EVENT_CONNECTED) {
        setsockopt(bufferevent_getfd(socket), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    } else if (what & BEV_EVENT_EOF) {
        lose(context, "it closed the connection");
    } else {
        lose(context, dns_error ? evutil_gai_strerror(dns_error) : g_strerror(errno));
    }
}

static void ignore(void *context, const struct redis_reply *reply, const struct error *err)
{
    (void)context, (void)reply, (void)err;
}

static void on_greeted(void *context, const struct redis_reply *reply, const struct error *err)
{
    (void)reply;
    struct redis *redis = context;
    redis->open = !err;
    while (redis->open && !g_queue_is_empty(&redis->waiting)) {
        write_command(redis, g_queue_pop_head(&redis->waiting));
    }
    if (redis->open && redis->channel) {
        redis->heard(redis->listener, NULL);
    }
}

/* Takes words up to a NULL. */
static void greet(struct redis *redis, redis_done *done, const char *const *texts)
{
    GPtrArray *words = redis_words();
    for (; *texts; texts++) {
        redis_add_text(words, *texts);
    }
    write_command(redis, command_new(words, done, redis));
}

/* Nothing else is written until this has passed, or it could land in the wrong database. */
static void sign_in(struct redis *redis)
{
    const struct redis_address *address = &redis->address;
    if (address->password) {
        greet(redis, ignore,
              (const char *[]){"AUTH", address->user ?: "default", address->password, NULL});
    }
    g_autofree char *database = g_strdup_printf("%d", address->database);
    greet(redis, on_greeted,
          redis->channel ? (const char *[]){"SUBSCRIBE", redis->channel, NULL}
                         : (const char *[]){"SELECT", database, NULL});
}

static void on_connect_time(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct redis *redis = context;
    const struct redis_address *address = &redis->address;
    struct bufferevent *socket =
        bufferevent_socket_new(redis->base, -1, BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
    redis->socket = socket;
    redis->reader = redisReaderCreate();
    bufferevent_setcb(socket, on_readable, NULL, on_socket_event, redis);
    bufferevent_enable(socket, EV_READ);
    sign_in(redis);
    int status = address->host
                     ? bufferevent_socket_connect_hostname(socket, redis->dns, AF_UNSPEC,
                                                           address->host, address->port)
                     : bufferevent_socket_connect(socket, (const struct sockaddr *)&address->local,
                                                  sizeof address->local);
    if (status < 0) {
        lose(redis, g_strerror(errno));
    }
}

static void on_silence(int fd, short what, void *context)
{
    (void)fd, (void)what;
    lose(context, "it does not answer");
}

/* A subscriber would otherwise never notice a server that vanished without a word. */
static void on_ping_time(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct redis *redis = context;
    if (redis->open) {
        greet(redis, ignore, (const char *[]){"PING", NULL});
    }
    arm(redis->ping_timer, PING_MS);
}

struct redis *redis_new(struct event_base *base, const struct redis_settings *settings,
                        struct error *err)
{
    struct redis *redis = g_new0(struct redis, 1);
    redis->base = base;
    redis->connect_timer = evtimer_new(base, on_connect_time, redis);
    redis->silence_timer = evtimer_new(base, on_silence, redis);
    redis->ping_timer = evtimer_new(base, on_ping_time, redis);
    if (!redis_address_parse(&redis->address, settings->url, err)) {
        redis_free(redis);
        return NULL;
    }
    if (redis->address.host && !g_hostname_is_ip_address(redis->address.host)) {
        redis->dns = evdns_base_new(base, EVDNS_BASE_INITIALIZE_NAMESERVERS |
                                              EVDNS_BASE_DISABLE_WHEN_INACTIVE);
    }
    return redis;
}

void redis_free(struct redis *redis)
{
    if (!redis) {
        return;
    }
    g_clear_pointer(&redis->channel, g_free);
    do {
        lose(redis, "mayfly is stopping");
    } while (!g_queue_is_empty(&redis->waiting));
    if (redis->dns) {
        evdns_base_free(redis->dns, true);
    }
    event_free(redis->connect_timer);
    event_free(redis->silence_timer);
    event_free(redis->ping_timer);
    redis_address_clear(&redis->address);
    g_free(redis);
}

void redis_send(struct redis *redis, GPtrArray *words, redis_done *done, void *context)
{
    submit(redis, command_new(words, done, context));
}

void redis_script_init(struct redis_script *script, char *source)
{
    script->source = source;
    script->sha1 = g_compute_checksum_for_string(G_CHECKSUM_SHA1, source, -1);
}

void redis_script_clear(struct redis_script *script)
{
    g_free(script->source);
    g_free(script->sha1);
}

void redis_run(struct redis *redis, const struct redis_script *script, GPtrArray *words,
               redis_done *done, void *context)
{
    GPtrArray *call = redis_words();
    redis_add_text(call, "EVALSHA");
    redis_add_text(call, script->sha1);
    redis_add_number(call, 0);
    g_ptr_array_extend_and_steal(call, words);
    struct command *command = command_new(call, done, context);
    command->script = script;
    submit(redis, command);
}

void redis_listen(struct redis *redis, const char *channel, redis_heard *heard, void *context)
{
    redis->channel = g_strdup(channel);
    redis->heard = heard;
    redis->listener = context;
    connect_soon(redis);
    arm(redis->ping_timer, PING_MS);
}

int redis_database(const struct redis *redis)
{
    return redis->address.database;
}
