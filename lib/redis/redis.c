#include "lib/redis/redis.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/dns.h>
#include <hiredis/hiredis.h>
#include <netinet/tcp.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/loop/alarm.h"
#include "lib/metrics/metrics.h"
#include "lib/redis/address.h"
#include "lib/redis/refusal.h"
#include "lib/redis/tls.h"

#define SILENCE_MS 10000 /* with commands under way, before the connection counts as lost */
#define RECONNECT_MS 100
#define PING_MS 5000
#define ROLE_CHECK_MS 1000
#define COMPLAINT_MS 30000
#define MOST_PER_WRITE (1024 * 1024)

struct command {
    struct redis_words *words;
    const struct redis_library *library; /* of the function that it calls */
    redis_done *done;
    void *context;
    int64_t began_us;
};

struct redis {
    struct event_base *base;
    struct evdns_base *dns;
    struct redis_address address;
    struct redis_tls *tls;      /* NULL for plain text */
    struct bufferevent *socket; /* NULL while there is no connection */
    redisReader *reader;
    GQueue waiting; /* commands that are not yet written */
    GQueue sent;
    bool open;       /* signed in, so commands may be written */
    bool is_reached; /* this connection got as far as the server */
    bool has_worked; /* some connection has been open */
    GQueue homeless; /* calls that wait for their library to be loaded */
    int64_t next_connect_ms, next_complaint_ms;
    struct alarm *connect_timer, *silence_timer, *ping_timer;
    char *channel;
    redis_heard *heard;
    void *listener;
    struct redis *leader; /* see redis_follow() */
    GSList *followers;
};

static void write_command(struct redis *redis, struct command *command)
{
    struct evbuffer *output = bufferevent_get_output(redis->socket);
    evbuffer_add_printf(output, "*%zu\r\n", command->words->count);
    evbuffer_add(output, command->words->encoded->str, command->words->encoded->len);
    if (g_queue_is_empty(&redis->sent)) {
        alarm_set(redis->silence_timer, SILENCE_MS);
    }
    g_queue_push_tail(&redis->sent, command);
}

static struct command *command_new(struct redis_words *words, redis_done *done, void *context)
{
    struct command command = {words, NULL, done, context, clock_boot_us()};
    return g_memdup2(&command, sizeof command);
}

static void finish(struct command *command, const redisReply *reply, const struct error *err)
{
    metrics_add_call("redis", command->began_us, err != NULL);
    command->done(command->context, (const struct redis_reply *)reply, err);
    redis_words_free(command->words);
    g_free(command);
}

static void connect_soon(struct redis *redis)
{
    if (!redis->socket && !alarm_is_set(redis->connect_timer)) {
        alarm_set(redis->connect_timer, redis->next_connect_ms - clock_boot_ms());
    }
}

static void disconnect(struct redis *redis, const struct error *err)
{
    g_clear_pointer(&redis->socket, bufferevent_free);
    g_clear_pointer(&redis->reader, redisReaderFree);
    alarm_cancel(redis->silence_timer);
    redis->open = redis->is_reached = false;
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

/* For a server that is there, and that the settings do not suit. */
static void lose_to_settings(struct redis *redis, enum error_kind kind, const char *cause)
{
    struct error err;
    error_record(&err, redis->has_worked ? ERROR_UNAVAILABLE : kind, "Redis at %s: %s",
                 redis->address.name, cause);
    /* A subscriber has no caller to report to. */
    if (redis->channel && clock_boot_ms() >= redis->next_complaint_ms) {
        redis->next_complaint_ms = clock_boot_ms() + COMPLAINT_MS;
        log_warning("%s", err.message);
    }
    disconnect(redis, &err);
}

static void restart_followers(struct redis *redis)
{
    for (GSList *at = redis->followers; at; at = at->next) {
        lose(at->data, "the master may have moved");
    }
}

/* Connecting anew looks the name up again, and passes through any proxy again. */
static void leave_replica(struct redis *redis)
{
    if (redis->open) {
        restart_followers(redis);
    }
    lose_to_settings(redis, ERROR_UNAVAILABLE,
                     "it is a replica; redis.url must lead to the master");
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

static void on_loaded(void *context, const struct redis_reply *reply, const struct error *err)
{
    (void)reply;
    struct redis *redis = context;
    GQueue calls = redis->homeless;
    g_queue_init(&redis->homeless);
    while (!g_queue_is_empty(&calls)) {
        struct command *command = g_queue_pop_head(&calls);
        if (err) {
            finish(command, NULL, err);
        } else {
            write_command(redis, command);
        }
    }
}

/* The calls that were on their way with this one fail too, and are sent again in their order. */
static void load_library_for(struct redis *redis, struct command *command)
{
    if (g_queue_is_empty(&redis->homeless)) {
        struct redis_words *words = redis_words();
        redis_add_text(words, "FUNCTION");
        redis_add_text(words, "LOAD");
        redis_add_text(words, "REPLACE");
        redis_add_bytes(words, command->library->source);
        write_command(redis, command_new(words, on_loaded, redis));
    }
    g_queue_push_tail(&redis->homeless, command);
}

static void handle_refusal(struct redis *redis, struct command *command, const char *text)
{
    if (command->library && g_str_has_prefix(text, "ERR Function not found")) {
        load_library_for(redis, command);
        return;
    }
    struct refusal refusal = refusal_read(text);
    if (redis->open && refusal.kind != REFUSAL_DEMOTED) {
        struct error err;
        error_record(&err, refusal.kind == REFUSAL_PASSING ? ERROR_UNAVAILABLE : ERROR_SYSTEM,
                     "Redis at %s: %s", redis->address.name, refusal.text);
        finish(command, NULL, &err);
        return;
    }
    /* To fail with the connection, in its turn. */
    g_queue_push_head(&redis->sent, command);
    if (refusal.kind == REFUSAL_DEMOTED) {
        leave_replica(redis);
    } else {
        lose_to_settings(redis, refusal.kind == REFUSAL_DENIED ? ERROR_SYSTEM : ERROR_UNAVAILABLE,
                         refusal.text);
    }
}

static void handle_reply(struct redis *redis, const redisReply *reply)
{
    const struct redis_reply *parts = (const struct redis_reply *)reply;
    if (redis->channel && g_str_equal(redis_text(redis_at(parts, 0)), "message")) {
        redis->heard(redis->listener, redis_text(redis_at(parts, 2)));
        return;
    }
    struct command *command = g_queue_pop_head(&redis->sent);
    if (!command) {
        bool has_cause = reply->type == REDIS_REPLY_ERROR;
        lose(redis, has_cause ? refusal_read(reply->str).text : "it answered out of turn");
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
        alarm_cancel(redis->silence_timer);
    } else {
        alarm_set(redis->silence_timer, SILENCE_MS);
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
    if (redis->open && redis->has_worked) {
        restart_followers(redis);
    }
    redis->has_worked |= redis->open;
    while (redis->open && !g_queue_is_empty(&redis->waiting)) {
        write_command(redis, g_queue_pop_head(&redis->waiting));
    }
    if (redis->open && redis->channel) {
        redis->heard(redis->listener, NULL);
    }
}

static void on_role(void *context, const struct redis_reply *reply, const struct error *err)
{
    if (!err && strstr(redis_text(reply), "role:slave")) {
        leave_replica(context);
    }
}

/* ROLE would say it in fewer words, but managed services often forbid that. */
static const char *const role_question[] = {"INFO", "replication", NULL};

/* Takes words up to a NULL. */
static struct redis_words *words_from(const char *const *texts)
{
    struct redis_words *words = redis_words();
    for (; *texts; texts++) {
        redis_add_text(words, *texts);
    }
    return words;
}

static void greet(struct redis *redis, redis_done *done, const char *const *texts)
{
    write_command(redis, command_new(words_from(texts), done, redis));
}

/* Nothing else is written until this has passed, or it could land in the wrong database. */
static void sign_in(struct redis *redis)
{
    const struct redis_address *address = &redis->address;
    if (address->password) {
        greet(redis, ignore,
              (const char *[]){"AUTH", address->user ?: "default", address->password, NULL});
    }
    greet(redis, on_role, role_question);
    g_autofree char *database = g_strdup_printf("%d", address->database);
    greet(redis, on_greeted,
          redis->channel ? (const char *[]){"SUBSCRIBE", redis->channel, NULL}
                         : (const char *[]){"SELECT", database, NULL});
}

/* Where only one side speaks TLS, the other hangs up or falls silent, and gives no cause. */
static void lose_socket(struct redis *redis, const char *cause)
{
    g_autofree char *failure = redis->tls ? redis_tls_failure(redis->socket) : NULL;
    if (failure) {
        lose_to_settings(redis, ERROR_SYSTEM, failure);
    } else if (redis->is_reached && !redis->has_worked && redis->address.host) {
        failure = g_strdup_printf("%s (check the scheme in redis.url%s)", cause,
                                  redis->tls ? ", and redis.cert_file" : ": TLS needs rediss://");
        lose_to_settings(redis, ERROR_UNAVAILABLE, failure);
    } else {
        lose(redis, cause);
    }
}

static void on_socket_event(struct bufferevent *socket, short what, void *context)
{
    struct redis *redis = context;
    int dns_error = bufferevent_socket_get_dns_error(socket);
    if (!(what & BEV_EVENT_CONNECTED)) {
        const char *cause = dns_error ? evutil_gai_strerror(dns_error) : g_strerror(errno);
        bool is_closed = what & BEV_EVENT_EOF || (!dns_error && errno == 0);
        lose_socket(redis, is_closed ? "it closed the connection" : cause);
    } else if (!redis->is_reached) { /* TLS reports a second time, after its handshake */
        redis->is_reached = true;
        setsockopt(bufferevent_getfd(socket), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        if (redis->tls) {
            redis->socket = redis_tls_start(redis->tls, socket);
            bufferevent_setcb(redis->socket, on_readable, NULL, on_socket_event, redis);
            bufferevent_enable(redis->socket, EV_READ);
        }
        sign_in(redis);
    }
}

static void on_connect_time(void *context)
{
    struct redis *redis = context;
    const struct redis_address *address = &redis->address;
    struct bufferevent *socket =
        bufferevent_socket_new(redis->base, -1, BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
    redis->socket = socket;
    redis->reader = redisReaderCreate();
    bufferevent_setcb(socket, on_readable, NULL, on_socket_event, redis);
    bufferevent_enable(socket, EV_READ);
    bufferevent_set_max_single_write(socket, MOST_PER_WRITE);
    alarm_set(redis->silence_timer, SILENCE_MS);
    int status = address->host
                     ? bufferevent_socket_connect_hostname(socket, redis->dns, AF_UNSPEC,
                                                           address->host, address->port)
                     : bufferevent_socket_connect(socket, (const struct sockaddr *)&address->local,
                                                  sizeof address->local);
    if (status < 0) {
        lose(redis, g_strerror(errno));
    }
}

static void on_silence(void *context)
{
    lose_socket(context, "it does not answer");
}

/* A subscriber would otherwise never notice a server that vanished without a word. */
static void on_ping_time(void *context)
{
    struct redis *redis = context;
    if (!redis->channel) {
        submit(redis, command_new(words_from(role_question), on_role, redis));
    } else if (redis->open) {
        greet(redis, ignore, (const char *[]){"PING", NULL});
    }
    alarm_set(redis->ping_timer, redis->channel ? PING_MS : ROLE_CHECK_MS);
}

struct redis *redis_new(struct event_base *base, const struct redis_settings *settings,
                        struct error *err)
{
    struct redis *redis = g_new0(struct redis, 1);
    redis->base = base;
    redis->connect_timer = alarm_new(base, on_connect_time, redis);
    redis->silence_timer = alarm_new(base, on_silence, redis);
    redis->ping_timer = alarm_new(base, on_ping_time, redis);
    if (!redis_address_parse(&redis->address, settings->url, err) ||
        (redis->address.tls &&
         !(redis->tls = redis_tls_new(&settings->pem, redis->address.host, err)))) {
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
    if (redis->leader) {
        redis->leader->followers = g_slist_remove(redis->leader->followers, redis);
    }
    for (GSList *at = redis->followers; at; at = at->next) {
        ((struct redis *)at->data)->leader = NULL;
    }
    g_slist_free(g_steal_pointer(&redis->followers));
    g_clear_pointer(&redis->channel, g_free);
    do {
        lose(redis, "mayfly is stopping");
    } while (!g_queue_is_empty(&redis->waiting));
    if (redis->dns) {
        evdns_base_free(redis->dns, true);
    }
    alarm_free(redis->connect_timer);
    alarm_free(redis->silence_timer);
    alarm_free(redis->ping_timer);
    redis_tls_free(redis->tls);
    redis_address_clear(&redis->address);
    g_free(redis);
}

void redis_send(struct redis *redis, struct redis_words *words, redis_done *done, void *context)
{
    submit(redis, command_new(words, done, context));
}

void redis_run(struct redis *redis, const struct redis_library *library, const char *function,
               struct redis_words *words, redis_done *done, void *context)
{
    g_autofree char *name = g_strconcat(library->name, "_", function, NULL);
    struct redis_words *call = redis_words();
    redis_add_text(call, "FCALL");
    redis_add_text(call, name);
    redis_add_number(call, 0);
    redis_add_words(call, words);
    redis_words_free(words);
    struct command *command = command_new(call, done, context);
    command->library = library;
    submit(redis, command);
}

void redis_listen(struct redis *redis, const char *channel, redis_heard *heard, void *context)
{
    redis->channel = g_strdup(channel);
    redis->heard = heard;
    redis->listener = context;
    connect_soon(redis);
    alarm_set(redis->ping_timer, PING_MS);
}

void redis_follow(struct redis *subscriber, struct redis *commands)
{
    subscriber->leader = commands;
    commands->followers = g_slist_prepend(commands->followers, subscriber);
    alarm_set(commands->ping_timer, 0);
}

int redis_database(const struct redis *redis)
{
    return redis->address.database;
}
